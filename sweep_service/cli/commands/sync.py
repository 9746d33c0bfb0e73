"""`sweep sync`."""

from typing import TYPE_CHECKING

import click

from search_spaces.errors import BadInput
from sweep_service.cli.base import folder_argument, json_option, main, overrides_argument
from sweep_service.cli.output import print_json

if TYPE_CHECKING:
    from search_spaces.schema.sweep import Tracking
    from trainables.store.folder import RunFolder


@main.command()
@folder_argument
@overrides_argument
@json_option
def sync(path: str, overrides: tuple[str, ...], as_json: bool) -> None:
    """Send MLflow whatever it lacks of a sweep's trials and report.

    Add tracking.uri=URI to send them to another MLflow store.
    """
    from search_spaces.loading.sweep_file import apply_overrides
    from search_spaces.schema.documents import validate
    from search_spaces.schema.sweep import SweepSettings
    from sweep_service.tracking.store import set_aside_if_damaged, tracking_uri
    from trainables.store.folder import RunFolder
    from trainables.store.lease import check_free

    folder = RunFolder(path)
    if not all(word.startswith("tracking.") for word in overrides):
        raise BadInput("sync takes only tracking.uri=… and tracking.experiment=…")
    stored = {"tracking": folder.manifest.tracking.model_dump()}
    tracking = validate(SweepSettings, apply_overrides(stored, overrides)).tracking
    if not tracking_uri(tracking, folder):
        raise BadInput("a folder on S3 holds no MLflow store; give tracking.uri=…")
    check_free(folder.files)  # A running sweep logs by itself, and two writers could duplicate.
    if not tracking.uri:
        set_aside_if_damaged(folder)
    sent = send_to_mlflow(folder, tracking, with_report=True)
    if as_json:
        print_json({"trials_sent": sent})
    else:
        click.echo(f"MLflow is up to date; it was behind on {sent} trials.")


def send_to_mlflow(folder: "RunFolder", tracking: "Tracking", with_report: bool = False) -> int:
    from sweep_service.tracking import report_artifacts, store, tracker

    folder.histories()  # Damage is refused before the store is touched.
    try:
        sent = tracker.sync(folder, tracking)
        if with_report:
            report_artifacts.attach_report(folder, tracking)
        return sent
    except Exception as error:  # Each kind of store has errors of its own.
        raise click.ClickException(f"MLflow is behind ({store.describe_error(error)})") from None
