"""Commands that load models: run, resume and evaluate."""

import json
import os
import shlex
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from search_spaces.errors import BadInput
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

if TYPE_CHECKING:
    from sweep_service.request import Request

_EVALUATE_KEYS = ("benchmark", "model.retrain", "model.template", "train.device", "train.precision")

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
    from sweep_service.reporting.results import Results
    from sweep_service.reporting.tables import winners_table

    try:
        with redirect_stdout(sys.stderr), stopping_cleanly():
            run_sweep(request, Progress())
            from sweep_service.reporting.report import write_report

            results = Results(request.folder)
            document = write_report(request.folder, results)
    except Stopped as stop:
        stop.add_note("Nothing is lost: the same command, or `sweep resume`, continues.")
        raise
    print_tables(
        map(winners_table, results.groups),
        *(f"Warning: {note}" for note in results.warnings),
        f"Report: {out.rstrip('/')}/report/report.md",
        f"MLflow: {_command()} ui {shlex.quote(out)}",
        err=as_json,
    )
    if as_json:
        print_json(document)
    sys.exit(results.outcome != "completed")


@main.command()
@click.argument("model")
@overrides_argument
@click.option("--benchmark", default="tofu", show_default=True, help="A name or an import path.")
@click.option("--out", metavar="DIR", required=True, help="Where to write the scores.")
@json_option
def evaluate(
    model: str, overrides: tuple[str, ...], benchmark: str, out: str, as_json: bool
) -> None:
    """Score a hub model or a folder. Add model.retrain=MODEL for the scores that need one."""
    from search_spaces.documents import validated, within
    from search_spaces.loading import overridden
    from search_spaces.sweep import TrialSettings
    from sweep_service.reporting.tables import Table, reduced_note
    from sweep_service.request import find_plugins_in
    from trainables.plugins import open_benchmark
    from trainables.store.folder import RunFolder, as_json_lines

    document = overridden(
        {"benchmark": benchmark}, [*overrides, f"model.original={json.dumps(model)}"]
    )
    settings = validated(
        TrialSettings, {k: v for k, v in document.items() if k not in ("cells", "per_cell")}
    )
    for key in (word.partition("=")[0] for word in overrides):
        if not any(within(key, section) for section in _EVALUATE_KEYS):
            raise BadInput(
                f"{key} has no effect on scoring; evaluate takes {', '.join(_EVALUATE_KEYS)}"
            )
    find_plugins_in([str(Path.cwd())])
    open_benchmark(settings.benchmark).test_data()  # Bad rows are refused before torch is imported.
    folder = RunFolder(out)
    files = folder.files
    files.check_writable()
    with redirect_stdout(sys.stderr):
        from trainables.evaluation import Evaluation

        evaluation = Evaluation(settings)
        earlier = files.read("scores.json") if files.exists("scores.json") else b""
        taken = folder.holds_a_sweep or files.exists("examples.jsonl")
        if (earlier or taken) and evaluation.key.encode() not in earlier:
            raise BadInput(f"{out} holds other results; choose another --out")
        scores = evaluation.run()
    reduced = evaluation.benchmark.reductions()
    result = {
        "metrics": scores.metrics,
        "reduced": reduced,
        "models": {
            role: source.model_dump(exclude={"built_by"})
            for role, source in evaluation.models.items()
        },
        "benchmark": settings.benchmark.model_dump(mode="json"),
        "template": settings.model.template.model_dump(),
        "data": evaluation.data,
        "key": evaluation.key,
    }
    files.write("scores.json", json.dumps(result, indent=1))
    files.write("examples.jsonl", as_json_lines(scores.examples))
    if scores.retrain_examples:
        files.write("retrain_examples.jsonl", as_json_lines(scores.retrain_examples))
    if as_json:
        print_json(result)
        return
    rows = [[key, f"{value:.4g}"] for key, value in scores.metrics.items()]
    header = ["Metric", "Value*" if reduced else "Value"]
    print_tables(
        [Table(header, rows, reduced_note(reduced))],
        f"Per example: {out.rstrip('/')}/examples.jsonl",
    )


def _command() -> str:
    """How to call this program again, from a shell that may not have it on its path."""
    return "sweep" if shutil.which("sweep") else shlex.quote(os.path.relpath(sys.argv[0]))
