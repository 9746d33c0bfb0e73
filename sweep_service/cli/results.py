"""Commands that read a run folder: status, report and ui."""

import os
import sys

import click

from search_spaces.errors import BadInput
from sweep_service.cli.conventions import json_option, main, print_json, print_tables

folder_argument = click.argument("path", metavar="DIR")


@main.command()
@folder_argument
@json_option
def status(path: str, as_json: bool) -> None:
    """Show where a sweep stands."""
    from sweep_service.reporting.results import Results
    from sweep_service.reporting.status import cell_tables, status_document, summary_line
    from trainables.store.folder import RunFolder
    from trainables.store.lease import live_lease

    folder = RunFolder(path)
    results = Results(folder)
    document = status_document(results, live=live_lease(folder.files) is not None)
    if as_json:
        print_json(document)
    else:
        line = f"{document['name']}: {document['state']}. {summary_line(results)}"
        print_tables(cell_tables(results), line)


@main.command()
@folder_argument
@json_option
def report(path: str, as_json: bool) -> None:
    """Write DIR/report/, and show the winners."""
    from sweep_service.reporting.report import write_report
    from sweep_service.reporting.results import Results
    from sweep_service.reporting.tables import winners_table
    from trainables.store.folder import RunFolder

    folder = RunFolder(path)
    results = Results(folder)
    document = write_report(folder, results)
    if as_json:
        print_json(document)
    else:
        warnings = (f"Warning: {note}" for note in results.warnings)
        print_tables(
            map(winners_table, results.groups), *warnings, f"Report: {path}/report/report.md"
        )


@main.command()
@folder_argument
@click.option("--port", default=5000, show_default=True, type=click.IntRange(1, 65535))
def ui(path: str, port: int) -> None:
    """Open a sweep's runs in MLflow, on this machine only."""
    from sweep_service.tracking.address import QUIET_MLFLOW, tracking_uri
    from trainables.store.folder import RunFolder

    folder = RunFolder(path)
    tracking = folder.manifest.tracking
    if (tracking.uri or "").startswith("http"):
        click.echo(f"This sweep is tracked on a server: open {tracking.uri}")
        return
    if not (tracking.uri or folder.files.exists("mlflow.db")):
        raise BadInput(f"{path} has no mlflow.db yet; run the sweep first")
    click.echo(f"MLflow is starting at http://127.0.0.1:{port}; stop it with Ctrl-C.")
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--backend-store-uri", tracking_uri(tracking, folder)]
    command += ["--artifacts-destination", folder.files.local("artifacts").as_uri()]
    # Its job runner would start a dozen more processes, for features that a sweep does not use.
    lean = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    os.execve(sys.executable, command, os.environ | QUIET_MLFLOW | lean)
