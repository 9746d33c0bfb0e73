"""Commands that load models: run and resume."""

import os
import shlex
import shutil
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, NoReturn

import click

from sweep_service.cli.conventions import (
    default_folder,
    folder_argument,
    json_option,
    main,
    out_option,
    overrides_argument,
    print_json,
    print_tables,
)
from sweep_service.stopping import Stopped, stopping_cleanly
from sweep_service.terminal import drop_unread_output

if TYPE_CHECKING:
    from sweep_service.request import Request

address_option = click.option("--address", help="A Ray cluster to join, instead of starting one.")


@main.command()
@click.argument("spec")
@overrides_argument
@out_option
@address_option
@json_option
def run(
    spec: str, overrides: tuple[str, ...], out: str | None, address: str | None, as_json: bool
) -> None:
    """Run a preset or sweep file. On its own folder, it continues."""
    from sweep_service.request import new_request

    out = out or default_folder(spec)
    run_to_report(new_request(spec, overrides, out, address), out, as_json)


@main.command()
@folder_argument
@overrides_argument
@address_option
@json_option
def resume(path: str, overrides: tuple[str, ...], address: str | None, as_json: bool) -> None:
    """Continue a sweep and retry its failed trials. Overrides may add cells or seeds."""
    from sweep_service.request import resumed_request

    request = resumed_request(path, overrides, address)
    if request.carried:
        click.echo(
            "Using the plug-ins and data in the folder's carried.zip. "
            "To change those, run or submit the sweep file again.",
            err=True,
        )
    run_to_report(request, path, as_json)


def run_to_report(request: "Request", out: str, as_json: bool) -> NoReturn:
    from sweep_service.driver import run_sweep
    from sweep_service.reporting.progress import Progress
    from sweep_service.reporting.tables import winners_table

    drop_unread_output()
    try:
        with redirect_stdout(sys.stderr), stopping_cleanly():
            results, document = run_sweep(request, Progress())
    except Stopped as stop:
        stop.add_note("Nothing is lost: the same command, or `sweep resume`, continues.")
        raise
    from sweep_service.reporting.contents import shown_warnings  # Slow, so after the checks.

    print_tables(
        map(winners_table, results.groups),
        *(f"Warning: {note}" for note in shown_warnings(results)),
        f"Report: {out.rstrip('/')}/report/report.html",
        f"MLflow: {_command()} ui {shlex.quote(out)}",
        err=as_json,
    )
    if as_json:
        print_json(document)
    sys.exit(results.outcome != "completed")


def _command() -> str:
    """How to call this program again, from a shell that may not have it on its path."""
    return "sweep" if shutil.which("sweep") else shlex.quote(os.path.relpath(sys.argv[0]))
