"""The report as artifacts of the sweep's MLflow run.

MLflow gets only the report's own files, and never one that quotes more rows than the sweep allows.
"""

import shutil
import tempfile
from pathlib import Path

from search_spaces.schema.sweep import Tracking
from sweep_service.privacy import redacted_reason
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.report_files import list_report_files
from sweep_service.tracking import store
from sweep_service.tracking.mlflow_compat import replace_artifacts
from trainables.store.files.local import LocalFiles
from trainables.store.folder import RunFolder

# In report.html, unless it was written with `report.quote_rows`.
_QUOTES_NO_ROWS = b'<meta name="quote_rows" content="false">'


def is_safe_to_upload(folder: RunFolder) -> bool:
    """Whether the stored report is known to quote no more rows than the sweep's settings allow."""
    if "report.html" not in list_report_files(folder):
        return False
    may_quote = folder.manifest.report.quote_rows
    return may_quote or _QUOTES_NO_ROWS in folder.files.read("report/report.html")


def refresh_report_copies(folder: RunFolder) -> None:
    """Replace this sweep's report under `DIR/artifacts/`, without asking any MLflow store.

    So an earlier report's quotations go even from a folder that was moved, or whose store is down.
    """
    if not isinstance(folder.files, LocalFiles):
        return
    for page in Path(folder.files.url).glob("artifacts/*/artifacts/report/report.html"):
        # Sweeps that share an experiment keep their artifacts in the first one's folder.
        if page.resolve() == page and folder.manifest.id.encode() in page.read_bytes():
            shutil.rmtree(page.parent)
            _copy_report(folder, page.parent)


def make_report_safe(folder: RunFolder) -> None:
    """Rewrite a report that may quote more rows than the sweep allows."""
    if folder.files.exists("report/report.html") and not is_safe_to_upload(folder):
        from sweep_service.reporting.report import write_report  # Imports matplotlib.

        write_report(folder, Results(folder))


def attach_report(folder: RunFolder, tracking: Tracking) -> None:
    """Upload the report, if there is one and a store. One that may quote rows is rewritten."""
    if not folder.files.exists("report/report.html"):
        return
    make_report_safe(folder)
    refresh_report_copies(folder)
    if not tracking.uri and store.is_database_damaged(folder):
        raise store.StoreUnavailable("mlflow.db is damaged")
    if tracking.uri or (
        store.tracking_uri(tracking, folder) and folder.files.exists(store.DATABASE)
    ):
        with store.redact_store_errors(tracking.uri):
            upload_report(folder, tracking)


def attach_report_locally(folder: RunFolder) -> str | None:
    """Attach the report to the folder's own store, or return why that was not done.

    Nothing is sent to a server, since the folder may be someone else's and could name any.
    """
    tracking = folder.manifest.tracking
    if not is_safe_to_upload(folder):
        return "This report may quote your rows, so MLflow does not get it."
    try:
        if tracking.uri:
            refresh_report_copies(folder)
            return f"`sweep sync` sends this report to {tracking.uri}, in place of any earlier one."
        attach_report(folder, tracking)
    except Exception as error:  # Each kind of store has errors of its own.
        return f"MLflow lacks this report ({store.describe_error(error)}); `sweep sync` sends it."
    return None


def upload_report(folder: RunFolder, tracking: Tracking) -> None:
    """Replace the report in the store. This creates no run, so it is safe beside a live driver."""
    uri, manifest = store.tracking_uri(tracking, folder), folder.manifest
    client = store.open_client(uri)
    store.follow_moved_folder(folder, tracking)
    if not (sweep_runs := store.find_runs(client, folder, tracking, "sweep")):
        raise store.StoreUnavailable("it has no run for this sweep yet")
    # The store may hold whole error messages, from a time when `report.quote_rows` was set.
    for trial_id, history in folder.histories().items():
        reason = redacted_reason(manifest, history)
        if history.outcome and reason != history.outcome.reason:
            for run in store.find_runs(client, folder, tracking, trial_id):
                client.set_tag(run.info.run_id, "stop_reason", reason)
    target, run_id = sweep_runs[0].info.artifact_uri, sweep_runs[0].info.run_id
    if not tracking.uri:
        store.check_within_folder(folder, target, f"{run_id}/artifacts")
    with tempfile.TemporaryDirectory() as staging:
        _copy_report(folder, Path(staging))
        replace_artifacts(uri, target, "report", staging)


def _copy_report(folder: RunFolder, target: Path) -> None:
    """Copy the report's files, without any that a user keeps among them."""
    for name in list_report_files(folder):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(folder.files.read(f"report/{name}"))
