"""The report, as artifacts of the sweep's MLflow run."""

from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from search_spaces.sweep import Tracking
from sweep_service.privacy import shown_reason
from sweep_service.tracking.address import Unreachable, artifacts_in, tracking_uri
from sweep_service.tracking.copies import staged_report
from trainables.store.folder import RunFolder


def attach(folder: RunFolder, tracking: Tracking) -> None:
    """Makes no run, so it is safe beside a driver."""
    uri, manifest = tracking_uri(tracking, folder), folder.manifest
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name(tracking.experiment or manifest.name)
    runs = _runs(client, experiment.experiment_id, manifest.id, "sweep") if experiment else ()
    if not runs:
        raise Unreachable("it has no run for this sweep yet")
    _withhold_reasons(folder, client, experiment.experiment_id)
    place, run = runs[0].info.artifact_uri, runs[0].info.run_id
    # The folder's own database may be anyone's, so it cannot send a report anywhere else.
    if not tracking.uri:
        own = Path(folder.files.url, "artifacts", run, "artifacts")
        if place != f"{artifacts_in(folder)}/{run}/artifacts" or own.resolve() != own:
            raise Unreachable("mlflow.db keeps artifacts where the folder once was; delete it")
    artifacts = get_artifact_repository(place, tracking_uri=uri)
    if any(each.path == "report" for each in artifacts.list_artifacts()):
        artifacts.delete_artifacts("report")
    with staged_report(folder) as report:
        artifacts.log_artifacts(str(report), "report")


def _withhold_reasons(folder: RunFolder, client: MlflowClient, experiment: str) -> None:
    """An earlier release, or an earlier setting, sent error messages whole."""
    for name, history in folder.histories().items():
        reason = shown_reason(folder.manifest, history)
        if history.outcome and reason != history.outcome.reason:
            for run in _runs(client, experiment, folder.manifest.id, name):
                client.set_tag(run.info.run_id, "stop_reason", reason)


def _runs(client: MlflowClient, experiment: str, sweep: str, key: str) -> list[Run]:
    query = f"tags.`sweep.id` = '{sweep}' and tags.`sweep.key` = '{key}'"
    return client.search_runs([experiment], query)
