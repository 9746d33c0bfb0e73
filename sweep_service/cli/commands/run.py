"""`sweep run` and `sweep resume`."""

import gc
import os
import shlex
import shutil
import signal
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from search_spaces.errors import BadInput
from sweep_service.cli.base import (
    default_folder,
    folder_argument,
    json_option,
    main,
    out_option,
    overrides_argument,
)
from sweep_service.cli.commands.report import print_winners
from sweep_service.cli.output import drop_unread_output, print_json
from sweep_service.run.notification import COMMAND_VARIABLE, Ending, Notifier
from sweep_service.stopping import Stopped, stop_on_os_error

if TYPE_CHECKING:
    from sweep_service.run.request import SweepRequest

address_option = click.option("--address", help="Join the Ray cluster at HOST:6379, or `auto`.")
rerun_option = click.option(
    "--rerun-changed",
    is_flag=True,
    help="Run the cells whose plug-ins were edited again, and keep their earlier results.",
)
drop_option = click.option(
    "--drop-cells", is_flag=True, help="Drop the stored cells that the sweep no longer names."
)
notify_option = click.option(
    "--notify-command",
    metavar="COMMAND",
    envvar=COMMAND_VARIABLE,
    show_envvar=True,
    help="A shell command to run when the sweep ends or fails.",
)


@main.command()
@click.argument("spec")
@overrides_argument
@out_option
@address_option
@rerun_option
@drop_option
@notify_option
@json_option
def run(
    spec: str,
    overrides: tuple[str, ...],
    out: str | None,
    address: str | None,
    rerun_changed: bool,
    drop_cells: bool,
    notify_command: str | None,
    as_json: bool,
) -> None:
    """Run the sweep SPEC, and write its report.

    If the run folder already holds this sweep, only what is missing runs.
    """
    from sweep_service.run.request import new_request

    out = out or default_folder(spec)
    request = new_request(spec, overrides, out, address)
    request = replace(request, rerun_changed=rerun_changed, drop_cells=drop_cells)
    run_to_report(request, out, as_json, notify_command)


@main.command()
@folder_argument
@overrides_argument
@address_option
@rerun_option
@drop_option
@notify_option
@json_option
def resume(
    path: str,
    overrides: tuple[str, ...],
    address: str | None,
    rerun_changed: bool,
    drop_cells: bool,
    notify_command: str | None,
    as_json: bool,
) -> None:
    """Continue the sweep in DIR, and retry its failed trials.

    Overrides may add cells, seeds or downstream tasks, or change the hardware settings.
    """
    from sweep_service.run.resume import resume_request

    request = resume_request(path, overrides, address)
    request = replace(request, rerun_changed=rerun_changed, drop_cells=drop_cells)
    if request.bundle_zip:
        click.echo(
            "Using the plug-ins and data in the folder's carried.zip. "
            "To change those, run or submit the sweep file again.",
            err=True,
        )
    run_to_report(request, path, as_json, notify_command)


def run_to_report(
    request: "SweepRequest", out: str, as_json: bool, notify_command: str | None = None
) -> NoReturn:
    """Run the sweep, print its winners, notify the user, and exit with 1 unless it completed."""
    notifier = Notifier.from_environment(notify_command)
    state: str | None = "failed"
    try:
        state = _run_and_print(request, out, as_json)
    except Stopped as stop:
        # Whoever pressed Ctrl-C knows.
        state = None if stop.exit_code == 128 + signal.SIGINT else "stopped"
        raise
    except BadInput:
        state = "refused"
        raise
    finally:
        if state:
            ending = Ending(request.sweep.settings.name, request.folder.files.url, state)
            notifier.send(ending, lambda warning: click.echo(warning, err=True))
    sys.exit(state != "completed")


def _run_and_print(request: "SweepRequest", out: str, as_json: bool) -> str:
    """Return the sweep's state, as its report gives it."""
    # Most of the driver's objects are modules', which the default would search again and again.
    gc.set_threshold(100_000)
    from sweep_service.reporting.live.progress import Progress
    from sweep_service.run.driver import run_sweep

    drop_unread_output()
    try:
        with redirect_stdout(sys.stderr), stop_on_os_error():
            results, document = run_sweep(request, Progress())
    except Stopped as stop:
        stop.add_note("Nothing is lost: the same command, or `sweep resume`, continues.")
        raise
    print_winners(
        results, document, out, f"MLflow: {_command()} ui {shlex.quote(out)}", err=as_json
    )
    if as_json:
        print_json(document)
    return document["state"]


def _command() -> str:
    """How to call this program again, from a shell that may not have it on its path."""
    if shutil.which("sweep"):
        return "sweep"
    if Path(sys.argv[0]).name == "__main__.py":
        return f"{shlex.quote(sys.executable)} -m sweep_service"
    path = os.path.relpath(sys.argv[0])
    return shlex.quote(path if os.sep in path else f".{os.sep}{path}")
