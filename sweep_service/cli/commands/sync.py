"""`sweep sync`."""

from collections.abc import Iterator
from contextlib import contextmanager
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
    from sweep_service.tracking.browsing import sweep_route
    from trainables.store.folder import RunFolder
    from trainables.store.redaction.urls import strip_credentials

    folder = RunFolder(path)
    tracking = choose_store("sync", folder, overrides)
    sent = send_to_mlflow(folder, tracking)
    if as_json:
        print_json({"trials_sent": sent})
        return
    click.echo(f"MLflow is up to date; it was behind on {sent} trials.")
    if tracking.uri and tracking.uri.startswith("http"):
        with store_errors("MLflow does not answer", tracking.uri):
            route = sweep_route(tracking.uri, folder, tracking)
        click.echo(f"Open {strip_credentials(tracking.uri).rstrip('/')}/{route}")


def choose_store(command: str, folder: "RunFolder", overrides: tuple[str, ...]) -> "Tracking":
    """The sweep's own `tracking` settings, with the command's overrides."""
    from search_spaces.loading.sweep_file import apply_overrides
    from search_spaces.schema.documents import validate
    from search_spaces.schema.sweep import SweepSettings
    from sweep_service.tracking.store import tracking_uri

    if not all(word.startswith("tracking.") for word in overrides):
        raise BadInput(f"{command} takes only tracking.uri=… and tracking.experiment=…")
    stored = {"tracking": folder.manifest.tracking.model_dump()}
    tracking = validate(SweepSettings, apply_overrides(stored, overrides)).tracking
    if not tracking_uri(tracking, folder):
        raise BadInput("a folder on S3 holds no MLflow store; give tracking.uri=…")
    return tracking


def send_to_mlflow(folder: "RunFolder", tracking: "Tracking") -> int:
    """Send the trials and the report, and return how many trials the store was behind on."""
    from sweep_service.tracking import report_artifacts, store, tracker
    from trainables.store.lease import check_free

    check_free(folder.files)  # A running sweep logs by itself, and two writers could duplicate.
    folder.histories()  # Damage is refused before the store is touched.
    if not tracking.uri:
        store.set_aside_if_damaged(folder)
    with store_errors("MLflow is behind"):
        report_artifacts.make_report_safe(folder)
        sent = tracker.sync(folder, tracking)
        report_artifacts.attach_report(folder, tracking)
    return sent


@contextmanager
def store_errors(consequence: str, uri: str | None = None) -> Iterator[None]:
    """End the command with one line, if a store fails. Bad input stays bad input."""
    from sweep_service.tracking import store

    try:
        with store.redact_store_errors(uri):
            yield
    except BadInput:
        raise
    except Exception as error:  # Each kind of store has errors of its own.
        raise click.ClickException(f"{consequence} ({store.describe_error(error)})") from None
