"""Commands that tend a run folder: sync, ui and gc."""

import sys
import tempfile
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from search_spaces.errors import BadInput
from sweep_service.cli.conventions import (
    folder_argument,
    json_option,
    main,
    overrides_argument,
    print_json,
)
from sweep_service.stopping import is_out_of_space, stop_on_signals

if TYPE_CHECKING:
    from search_spaces.sweep import Tracking
    from trainables.store.folder import RunFolder


@main.command()
@folder_argument
@overrides_argument
@json_option
def sync(path: str, overrides: tuple[str, ...], as_json: bool) -> None:
    """Send MLflow whatever it lacks. tracking.uri=… names another store."""
    from search_spaces.documents import validated
    from search_spaces.loading import overridden
    from search_spaces.sweep import Outline
    from sweep_service.tracking.address import tracking_uri
    from sweep_service.tracking.database import set_aside_if_damaged
    from trainables.store.folder import RunFolder
    from trainables.store.lease import check_free

    folder = RunFolder(path)
    if not all(word.startswith("tracking.") for word in overrides):
        raise BadInput("sync takes only tracking.uri=… and tracking.experiment=…")
    stored = {"tracking": folder.manifest.tracking.model_dump()}
    tracking = validated(Outline, overridden(stored, overrides)).tracking
    if not tracking_uri(tracking, folder):
        raise BadInput("a folder on S3 holds no MLflow store; give tracking.uri=…")
    check_free(folder.files)  # Its driver catches up by itself, and two writers could duplicate.
    if not tracking.uri:
        set_aside_if_damaged(folder)
    sent = _sync(folder, tracking, with_report=True)
    if as_json:
        print_json({"trials_sent": sent})
    else:
        click.echo(f"MLflow is up to date; it was behind on {sent} trials.")


@main.command()
@folder_argument
@click.option("--port", default=5000, show_default=True, type=click.IntRange(1, 65535))
def ui(path: str, port: int) -> None:
    """Open a sweep's runs in MLflow, on this machine only."""
    from sweep_service.tracking.address import database_in, tracking_uri
    from sweep_service.tracking.database import DATABASE, is_database_damaged
    from sweep_service.tracking.server import serve
    from trainables.store.folder import RunFolder

    folder = RunFolder(path)
    tracking = folder.manifest.tracking
    if (tracking.uri or "").startswith("http"):
        click.echo(f"This sweep is tracked on a server: open {tracking.uri}")
        return
    stop_on_signals()
    with tempfile.TemporaryDirectory() as scratch:
        uri = tracking_uri(tracking, folder)
        is_empty = not folder.files.exists(DATABASE) or 0 in folder.files.sizes(DATABASE).values()
        has_own = not (is_empty or is_database_damaged(folder))
        if not (uri and (tracking.uri or has_own)):
            click.echo(f"This folder has no usable {DATABASE}; building a passing one.")
            uri = database_in(Path(scratch))
            _sync(folder, tracking.model_copy(update={"uri": uri}))
        click.echo(f"MLflow is starting at http://127.0.0.1:{port}; stop it with Ctrl-C.")
        sys.exit(serve(uri, port, scratch))


@main.command()
@folder_argument
@click.option("--dry-run", is_flag=True, help="Only say what would be freed.")
@json_option
def gc(path: str, dry_run: bool, as_json: bool) -> None:
    """Free the cache and dead checkpoints. Scores, winners and paused trials stay."""
    from sweep_service.cluster.fit import gigabytes
    from sweep_service.retention import leftovers
    from trainables.store.folder import RunFolder
    from trainables.store.lease import leased

    folder = RunFolder(path)
    files, _ = folder.files, folder.manifest
    with ExitStack() as held:
        try:
            held.enter_context(nullcontext() if dry_run else leased(files))
        except OSError as error:
            # A lease needs room, which a full disk has only once something is gone.
            if not is_out_of_space(error):
                raise
        spare = leftovers(folder, folder.histories(), thorough=True)
        files.discard(() if dry_run else spare)
    if as_json:
        print_json({"bytes": sum(spare.values()), "files": list(spare)})
    else:
        verb = "Would free" if dry_run else "Freed"
        click.echo(f"{verb} {gigabytes(sum(spare.values()))} in {len(spare)} files.")


def _sync(folder: "RunFolder", tracking: "Tracking", with_report: bool = False) -> int:
    from sweep_service.tracking import tracker

    folder.histories()  # Damage is refused before the store is touched.
    try:
        sent = tracker.sync(folder, tracking)
        if with_report:
            tracker.attach_report(folder, tracking)
        return sent
    except Exception as error:  # Each kind of store has errors of its own.
        raise click.ClickException(f"MLflow is behind ({tracker.cause_of(error)})") from None
