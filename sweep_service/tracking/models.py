"""A winner's exported model, as a model that MLflow can load and register."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from search_spaces.schema.sweep import Tracking
from sweep_service.tracking import store
from sweep_service.tracking.entries import as_text
from trainables.store.folder import RunFolder
from trainables.store.records import Trial

# Without a list, MLflow would ask for torchvision, which a language model does not need.
_REQUIREMENTS = ("torch", "transformers", "accelerate")
# A server answers an upload only once it has stored the file, which may be gigabytes.
_UPLOAD_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class LoggedModel:
    """Where MLflow has a model."""

    uri: str
    registered_uri: str | None
    bytes_sent: int
    """0 if the store had it already."""


def log_model(
    folder: RunFolder,
    tracking: Tracking,
    trial: Trial,
    export: Callable[[Path], object],
    scratch: Path,
    register_as: str | None,
) -> LoggedModel:
    """Log a trial's model under its run, unless it is there already, and register it if asked.

    `export` writes the whole model to the folder that it is given, which is within `scratch`.
    """
    client = store.open_client(store.tracking_uri(tracking, folder))
    os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"] = str(_UPLOAD_TIMEOUT_SECONDS)
    with store.redact_store_errors(tracking.uri):
        run, *_ = store.find_runs(client, folder, tracking, trial.id)
        query = f"tags.`sweep.id` = '{folder.manifest.id}' and tags.`sweep.key` = '{trial.id}'"
        stored = client.search_logged_models([run.info.experiment_id], query)
        model, size = next((each for each in stored if each.status == "READY"), None), 0
    if not model:
        export(scratch / "export")
        _wrap(scratch / "export", scratch / "model")
        size = sum(path.stat().st_size for path in scratch.glob("model/**/*") if path.is_file())
    with store.redact_store_errors(tracking.uri), _as_default_store(client.tracking_uri):
        model = model or _upload(client, folder, tracking, run, scratch / "model")
        registered = register_as and _register(client, model, register_as)
    return LoggedModel(model.model_uri, registered or None, size)


@contextmanager
def _as_default_store(uri: str) -> Iterator[None]:
    """A database's registry looks a model up in the default store, and would make ./mlflow.db."""
    import mlflow

    earlier = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    mlflow.set_tracking_uri(uri)
    try:
        yield
    finally:
        mlflow.set_tracking_uri(earlier)


def _wrap(exported: Path, target: Path) -> None:
    """Write MLflow's `transformers` format, which holds the exported files as they are."""
    from huggingface_hub import ModelCard
    from mlflow import transformers as flavor

    flavor.save_model(
        str(exported),
        str(target),
        task="text-generation",
        torch_dtype="torch.float32",  # As the model card says to load it.
        model_card=ModelCard.load(exported / "README.md"),
        pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in _REQUIREMENTS],
    )


def _upload(client: Any, folder: RunFolder, tracking: Tracking, run: Any, source: Path) -> Any:
    from mlflow.entities import LoggedModelOutput

    tags = {key: run.data.tags.get(key) for key in ("sweep.id", "sweep.key", "cell", "scores")}
    params = {key: run.data.params.get(key) for key in ("lr", "seed")}
    model = client.create_logged_model(
        run.info.experiment_id, "winner", run.info.run_id, as_text(tags), as_text(params)
    )
    status = "FAILED"
    try:
        if not tracking.uri:
            expected = f"models/{model.model_id}/artifacts"
            store.check_within_folder(folder, model.artifact_location, expected)
        client.log_model_artifacts(model.model_id, str(source))
        client.log_outputs(run.info.run_id, [LoggedModelOutput(model.model_id, step=0)])
        status = "READY"
    finally:
        client.finalize_logged_model(model.model_id, status)
    return model


def _register(client: Any, model: Any, name: str) -> str:
    """Return the URI of the version that holds the model. Asking twice makes no second one."""
    from mlflow.exceptions import MlflowException

    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    versions = client.search_model_versions(f"run_id = '{model.source_run_id}'")
    same = (each for each in versions if (each.name, each.source) == (name, model.model_uri))
    registered = next(same, None) or client.create_model_version(
        name, model.model_uri, model.source_run_id, model_id=model.model_id
    )
    return f"models:/{name}/{registered.version}"
