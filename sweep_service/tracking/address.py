"""Where MLflow keeps a sweep's runs."""

import re
from urllib.parse import quote

from search_spaces.sweep import Tracking
from trainables.store.folder import RunFolder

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


def tracking_uri(tracking: Tracking, folder: RunFolder) -> str:
    return tracking.uri or f"sqlite:///{quote(str(folder.files.local('mlflow.db')))}"


def without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^/\s]*@", r"\1@", text)
