"""Making a database ready for `sweep ui`, whatever has happened to the folder since it ran."""

import os
from collections.abc import Callable
from pathlib import Path

from search_spaces.schema.sweep import Tracking
from sweep_service.tracking import mlflow_compat, store, tracker, views
from sweep_service.tracking.report_artifacts import is_safe_to_upload, upload_report
from trainables.store.folder import RunFolder
from trainables.store.lease import live_lease


def prepare_database(
    folder: RunFolder, scratch: Path, note: Callable[[str], None]
) -> tuple[str, str]:
    """The URI of a database that holds the sweep, and the route of the sweep's page in MLflow.

    It is the sweep's own database, or else a temporary one in `scratch`.
    """
    tracking = folder.manifest.tracking
    with store.redact_store_errors(tracking.uri):
        if problem := None if tracking.uri else _why_unusable(folder):
            note(f"{problem}; building a temporary one.")
            tracking = tracking.model_copy(update={"uri": store.sqlite_uri(scratch)})
            client = store.open_client(tracking.uri)
            store.ensure_experiment(client, folder, tracking, (scratch / "artifacts").as_uri())
        uri = store.tracking_uri(tracking, folder) or ""
        store.follow_moved_folder(folder, tracking)
        # A running sweep fills its own database, and one that the folder names may be anyone's.
        may_write = not (tracking.uri or live_lease(folder.files))
        if problem or (may_write and not _has_views(uri, folder, tracking)):
            tracker.sync(folder, tracking)
            if is_safe_to_upload(folder):
                upload_report(folder, tracking)
        return uri, sweep_route(uri, folder, tracking)


def sweep_route(uri: str, folder: RunFolder, tracking: Tracking) -> str:
    """The view of the sweep's cells, or the nearest page that the store has."""
    name = tracking.experiment or folder.manifest.name
    if not (experiment := store.open_client(uri).get_experiment_by_name(name)):
        return "#/experiments"
    if views.has_views(experiment.tags, folder.manifest):
        return views.view_route(experiment.experiment_id, folder.manifest)
    return mlflow_compat.runs_route(experiment.experiment_id)


def _has_views(uri: str, folder: RunFolder, tracking: Tracking) -> bool:
    name = tracking.experiment or folder.manifest.name
    experiment = store.open_client(uri).get_experiment_by_name(name)
    return bool(experiment) and views.has_views(experiment.tags, folder.manifest)


def _why_unusable(folder: RunFolder) -> str | None:
    tracking, name = folder.manifest.tracking, store.DATABASE
    uri = store.tracking_uri(tracking, folder)
    is_empty = not folder.files.exists(name) or 0 in folder.files.sizes(name).values()
    if not uri or is_empty or store.is_database_damaged(folder):
        return f"This folder has no usable {name}"
    if all(os.access(path, os.W_OK) for path in (folder.files.url, folder.files.full_path(name))):
        return None
    runs = store.find_runs(store.open_client(uri), folder, tracking, "sweep")
    is_in_place = runs and runs[0].info.artifact_uri.startswith(
        f"{store.artifact_location(folder)}/"
    )
    if is_in_place and _has_views(uri, folder, tracking):
        return None
    return f"This folder's {name} is out of date, and cannot be written"
