"""The MLflow store that keeps a sweep's runs: where it is, and what can go wrong with it.

It is the server or database at `tracking.uri`, or else `mlflow.db` in the run folder. That file can
always be filled again from the folder's records.
"""

import itertools
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from search_spaces.errors import missing_extra
from search_spaces.schema.sweep import Tracking
from trainables.store.corruption import CorruptFile
from trainables.store.files.local import LocalFiles
from trainables.store.folder import RunFolder
from trainables.store.redaction.secrets import describe_connection_error, redact
from trainables.store.redaction.urls import REDACTED, strip_credentials

DATABASE = "mlflow.db"
# No telemetry, no fetch of model prices, and no minutes of retries when a server is down.
QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
# MLflow imports these only when it meets such a store.
_NEEDED_BY = {"psycopg2": "a PostgreSQL store", "boto3": "attaching a report on S3"}


class StoreUnavailable(LookupError):
    """Why a store cannot be used, in words that hold none of its credentials."""


@contextmanager
def redact_store_errors(uri: str | None) -> Iterator[None]:
    """Wrap any use of a store in this, since libraries' errors echo its address and password."""
    safe_uri = strip_credentials(uri or "")
    if REDACTED in (uri or ""):
        raise StoreUnavailable("the address was not stored; give tracking.uri=… again")
    try:
        yield
    except (StoreUnavailable, CorruptFile, ModuleNotFoundError):
        raise
    except Exception as error:  # Each kind of store has errors of its own.
        if safe_uri == (uri or ""):
            raise
        reason = describe_connection_error(error, has_credentials=True)
        raise StoreUnavailable(f"{safe_uri}: {reason}") from None


def describe_error(error: BaseException) -> str:
    """One line on why a store failed, without credentials."""
    missing = error.name if isinstance(error, ModuleNotFoundError) else None
    if missing == "psycopg":
        return "postgresql:// needs psycopg 3; install it, or write postgresql+psycopg2://"
    if missing and missing in _NEEDED_BY:
        return str(missing_extra(_NEEDED_BY[missing], "cluster"))
    return redact(str(error)).partition("\n")[0][:300]


def open_client(uri: str | None) -> Any:
    os.environ.update(QUIET_MLFLOW)
    from mlflow import MlflowClient  # It reads its settings on import.

    return MlflowClient(uri)


def check_store(uri: str) -> None:
    """Run a real query: a server that refuses this host's name still passes its health check."""
    with redact_store_errors(uri):
        open_client(uri).search_experiments(max_results=1)


def tracking_uri(tracking: Tracking, folder: RunFolder) -> str | None:
    """The server, or else the folder's `mlflow.db`; None on S3, since SQLite needs a file."""
    if tracking.uri or not isinstance(folder.files, LocalFiles):
        return tracking.uri
    return sqlite_uri(Path(folder.files.url))


def sqlite_uri(folder: Path) -> str:
    return f"sqlite:///{quote(str(folder / DATABASE))}"


def artifact_location(folder: RunFolder) -> str:
    """Where a database store keeps artifacts. Its default, ./mlruns, is outside the folder."""
    path = folder.files.full_path("artifacts")
    return Path(path).as_uri() if isinstance(folder.files, LocalFiles) else path


def is_database_damaged(folder: RunFolder) -> bool:
    path = Path(folder.files.full_path(DATABASE))
    if not (isinstance(folder.files, LocalFiles) and path.is_file()):
        return False
    try:
        with closing(sqlite3.connect(path)) as database:
            return database.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]
    except sqlite3.Error as error:
        return getattr(error, "sqlite_errorname", "").startswith(
            ("SQLITE_CORRUPT", "SQLITE_NOTADB")
        )
    except UnicodeDecodeError:  # SQLite's error message quotes the damaged bytes.
        return True


def set_aside_if_damaged(folder: RunFolder) -> None:
    """Rename a damaged database. It is not deleted, since a user may have written notes in it."""
    if is_database_damaged(folder):
        names = (f"{DATABASE}.damaged-{number}" for number in itertools.count(1))
        name = next(name for name in names if not folder.files.exists(name))
        for suffix in ("-journal", ""):
            folder.files.move(DATABASE + suffix, name + suffix)
