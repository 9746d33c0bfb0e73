"""`sweep ui`."""

import sys
import tempfile
from pathlib import Path

import click

from sweep_service.cli.base import folder_argument, main
from sweep_service.cli.commands.sync import send_to_mlflow
from sweep_service.stopping import stop_on_signals


@main.command()
@folder_argument
@click.option("--port", default=5000, show_default=True, type=click.IntRange(1, 65535))
def ui(path: str, port: int) -> None:
    """Serve MLflow's pages for the sweep in DIR, to this machine only."""
    from sweep_service.tracking.server import serve
    from sweep_service.tracking.store import DATABASE, is_database_damaged, sqlite_uri, tracking_uri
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
        has_database = not (is_empty or is_database_damaged(folder))
        if not (uri and (tracking.uri or has_database)):
            click.echo(f"This folder has no usable {DATABASE}; building a temporary one.")
            uri = sqlite_uri(Path(scratch))
            send_to_mlflow(folder, tracking.model_copy(update={"uri": uri}))
        click.echo(f"MLflow is starting at http://127.0.0.1:{port}; stop it with Ctrl-C.")
        sys.exit(serve(uri, port, scratch))
