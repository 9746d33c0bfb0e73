"""Where MLflow keeps a sweep's runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from search_spaces.sweep import Tracking
from sweep_service.tracking.database import DATABASE
from trainables.store.addresses import WITHHELD, without_credentials
from trainables.store.damage import Damaged
from trainables.store.files import LocalFiles
from trainables.store.folder import RunFolder
from trainables.store.secrets import failure_at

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


class Unreachable(LookupError):
    """Why a store cannot be used, in words that hold none of its credentials."""


@contextmanager
def talking_to(uri: str | None) -> Iterator[None]:
    """Around any use of a store, since libraries' errors echo its address."""
    shown = without_credentials(uri or "")
    if WITHHELD in (uri or ""):
        raise Unreachable("the address was not stored; give tracking.uri=… again")
    try:
        yield
    except (Unreachable, Damaged, ModuleNotFoundError):
        raise
    except Exception as error:  # Each kind of store has errors of its own.
        if shown == (uri or ""):
            raise
        raise Unreachable(f"{shown}: {failure_at(error, has_credentials=True)}") from None


def tracking_uri(tracking: Tracking, folder: RunFolder) -> str | None:
    """None for a folder on S3 that names no server, since SQLite needs a file."""
    if tracking.uri or not isinstance(folder.files, LocalFiles):
        return tracking.uri
    return database_in(Path(folder.files.url))


def database_in(folder: Path) -> str:
    return f"sqlite:///{quote(str(folder / DATABASE))}"


def artifacts_in(folder: RunFolder) -> str:
    """For a database, which would otherwise put them in ./mlruns."""
    place = folder.files.full("artifacts")
    return Path(place).as_uri() if isinstance(folder.files, LocalFiles) else place
