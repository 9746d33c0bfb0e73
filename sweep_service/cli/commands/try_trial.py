"""`sweep try`."""

import json
import math
import sys
import traceback
from contextlib import nullcontext
from dataclasses import asdict

import click

from sweep_service.cli.base import json_option, main, overrides_argument
from sweep_service.cli.output import reserved_stdout
from sweep_service.stopping import stop_on_signals
from trainables.plugins.tracebacks import users_lines


@main.command("try")
@click.argument("spec")
@overrides_argument
@click.option(
    "--cell",
    metavar="TEXT",
    help="A cell's name, or a part of it.  [default: the first with a plug-in, or the first]",
)
@click.option("--lr", type=float, metavar="RATE", help="[default: the middle of search.lr]")
@click.option("--steps", type=int, metavar="N", help="Stop after the first N steps, and score.")
@click.option("--show-tokens", is_flag=True, help="Print a few rows, with their labels marked.")
@json_option
def try_(
    spec: str,
    overrides: tuple[str, ...],
    cell: str | None,
    lr: float | None,
    steps: int | None,
    show_tokens: bool,
    as_json: bool,
) -> None:
    """Run one trial of SPEC in this process, and print its steps and scores.

    It is the trial that a sweep would run, without Ray or MLflow, so prints, breakpoints and
    tracebacks work as in any script. It leaves no run folder.
    """
    from sweep_service.run.trying.trial import try_trial
    from trainables.modeling.devices import keep_freed_memory

    stop_on_signals()  # So that the temporary folder, which may hold private rows, is removed.
    keep_freed_memory()
    with reserved_stdout() if as_json else nullcontext() as stdout:
        try:
            result = try_trial(spec, overrides, cell, lr, steps, show_tokens)
        except OSError as error:
            if not users_lines(error):
                raise
            traceback.print_exc()  # Other commands' handling would leave only its message.
            sys.exit(1)
        if stdout:
            logged = [
                {k: v if math.isfinite(v) else None for k, v in s.items()} for s in result.logged
            ]
            print(
                json.dumps(asdict(result) | {"logged": logged}, indent=1), file=stdout, flush=True
            )
    sys.exit(result.state != "completed")
