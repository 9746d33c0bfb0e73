"""`sweep evaluate`: a benchmark or a downstream task, on one model."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from sweep_service.cli.conventions import (
    json_option,
    main,
    overrides_argument,
    print_json,
    print_tables,
)


@main.command()
@click.argument("model")
@overrides_argument
@click.option("--benchmark", help="A name or an import path.  [default: an export's own, or tofu]")
@click.option("--task", help="Run relearning, long_context or lm_eval: downstream.TASK.key=value.")
@click.option(
    "--original",
    metavar="MODEL",
    help="For scores that are measured against Original, or to carry an exported adapter.",
)
@click.option("--out", metavar="DIR", required=True, help="A new folder for the scores.")
@json_option
def evaluate(
    model: str,
    overrides: tuple[str, ...],
    benchmark: str | None,
    task: str | None,
    original: str | None,
    out: str,
    as_json: bool,
) -> None:
    """Score a model or an adapter, on the hub or in a folder; an export as its sweep did.

    Add model.retrain=MODEL for the scores that need one.
    """
    from search_spaces.downstream import Downstream
    from search_spaces.settings import PlugIn
    from sweep_service.evaluating import evaluate_into
    from sweep_service.evaluation_settings import evaluation_settings
    from sweep_service.reporting.tables import Table, reduced_note
    from sweep_service.request import find_plugins_in

    if benchmark in Downstream.model_fields and not task:
        benchmark, task = None, benchmark
    settings = evaluation_settings(model, overrides, benchmark, task)
    if isinstance(settings.benchmark, PlugIn):  # Or else a model's folder could supply a module.
        find_plugins_in([str(Path.cwd())])
    with redirect_stdout(sys.stderr):
        result = evaluate_into(out, settings, task, original)
    if as_json:
        print_json(result)
        return
    reduced = result["reduced"]
    header = ["Metric", "Value*" if reduced else "Value"]
    rows = [[key, f"{value:.4g}"] for key, value in result["metrics"].items()]
    if epochs := result.get("epochs"):
        header = list(epochs[0])
        rows = [[f"{value:.4g}" for value in each.values()] for each in epochs]
    print_tables(
        [Table(header, rows, reduced_note(reduced))],
        f"Per example: {out.rstrip('/')}/examples.jsonl",
    )
