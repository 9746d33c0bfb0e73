"""`sweep ui`."""

import sys
import tempfile
from pathlib import Path

import click

from sweep_service.cli.base import folder_argument, main
from sweep_service.cli.commands.sync import store_errors
from sweep_service.stopping import stop_on_signals


@main.command()
@folder_argument
@click.option("--port", default=5000, show_default=True, type=click.IntRange(1, 65535))
def ui(path: str, port: int) -> None:
    """Serve MLflow's pages for the sweep in DIR, to this machine only."""
    from sweep_service.tracking.browsing import prepare_database
    from sweep_service.tracking.server import check_port, serve
    from sweep_service.tracking.views import address_on_server
    from trainables.store.folder import RunFolder

    folder = RunFolder(path)
    server = folder.manifest.tracking.uri or ""
    if server.startswith("http"):
        address = address_on_server(folder)
        click.echo(f"This sweep is tracked on a server: open {address or server}")
        if not address:
            click.echo("`sweep sync` sends the sweep there, and prints the address of its page.")
        return
    check_port(port)
    stop_on_signals()
    with tempfile.TemporaryDirectory() as scratch:
        with store_errors("MLflow cannot show this sweep"):
            uri, route = prepare_database(folder, Path(scratch), click.echo)
        click.echo(f"MLflow is starting at http://127.0.0.1:{port}/{route}")
        click.echo("Stop it with Ctrl-C.")
        sys.exit(serve(uri, port, scratch))
