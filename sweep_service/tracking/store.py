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
from urllib.parse import quote, unquote, urlsplit

from search_spaces.errors import missing_extra
from search_spaces.schema.sweep import Tracking
from sweep_service.tracking.mlflow_compat import move_artifacts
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


def ensure_experiment(
    client: Any, folder: RunFolder, tracking: Tracking, artifacts: str | None
) -> str:
    """The id of the sweep's experiment. A new one keeps its artifacts at `artifacts`."""
    name = tracking.experiment or folder.manifest.name
    if experiment := client.get_experiment_by_name(name):
        return experiment.experiment_id
    tags = {"mlflow.experimentKind": "custom_model_development"}
    return client.create_experiment(name, artifacts, tags)


def find_runs(client: Any, folder: RunFolder, tracking: Tracking, key: str) -> list[Any]:
    """The runs for `key`, which is `sweep` or a trial's id. There is one, once it was sent."""
    manifest = folder.manifest
    experiment = client.get_experiment_by_name(tracking.experiment or manifest.name)
    query = f"tags.`sweep.id` = '{manifest.id}' and tags.`sweep.key` = '{key}'"
    return client.search_runs([experiment.experiment_id], query) if experiment else []


def follow_moved_folder(folder: RunFolder, tracking: Tracking) -> None:
    """If a database looks for artifacts where the folder once was, point it to where it is.

    The folder's own database always follows it. Any other does so only if the artifacts have left
    their old place and are here, so that a copy of the folder takes nothing from the original.
    """
    uri = tracking_uri(tracking, folder) or ""
    if not uri.startswith(("sqlite", "postgresql", "mysql", "mssql")):
        return
    for run in find_runs(open_client(uri), folder, tracking, "sweep")[:1]:
        within = f"{run.info.run_id}/artifacts"
        old, new = run.info.artifact_uri.removesuffix(f"/{within}"), artifact_location(folder)
        has_left = old.startswith("file:") and not Path(unquote(urlsplit(old).path)).exists()
        has_moved = not tracking.uri or (has_left and folder.files.names(f"artifacts/{within}"))
        if old != new and has_moved:
            move_artifacts(uri, old, new)


def check_within_folder(folder: RunFolder, artifact_uri: str, expected: str) -> None:
    """The folder's own database may be anyone's, so it may not have files written elsewhere.

    `expected` is the path within `DIR/artifacts/`.
    """
    local = Path(folder.files.url, "artifacts", expected)
    if artifact_uri != f"{artifact_location(folder)}/{expected}" or local.resolve() != local:
        raise StoreUnavailable("mlflow.db keeps artifacts outside the folder; delete it")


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
