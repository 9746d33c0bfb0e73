"""`sweep evaluate`."""

import sys
from contextlib import redirect_stdout
from itertools import groupby
from pathlib import Path

import click

from sweep_service.cli.base import json_option, main, overrides_argument
from sweep_service.cli.output import print_json, print_tables


@main.command()
@click.argument("model")
@overrides_argument
@click.option("--benchmark", help="A name or an import path. Default: the export's, or a sweep's.")
@click.option("--task", help="A task or group of tasks to run instead, by name or import path.")
@click.option(
    "--original",
    metavar="MODEL",
    help="The model before unlearning, for metrics that compare with it or to put an adapter on.",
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
    """Score MODEL on a benchmark, or run a downstream task on it.

    MODEL is a model or an adapter, on the Hugging Face hub or in a folder. One that `sweep export`
    wrote is scored with the settings of its sweep. Add model.retrain=MODEL for the metrics that
    compare with a Retrain model, and downstream.TASK.KEY=VALUE to set a task's keys. With both
    --original and model.retrain, an attack runs on all three models and gives the recovery.
    """
    from search_spaces.schema.components import PlugIn
    from search_spaces.schema.tasks.registry import Downstream
    from sweep_service.reporting.parts.labels import reduced_note
    from sweep_service.reporting.parts.recovery_tables import attacks_table
    from sweep_service.reporting.parts.tables import Table
    from sweep_service.run.evaluate.scoring import evaluate_model
    from sweep_service.run.evaluate.settings import evaluation_settings
    from sweep_service.run.request import add_to_import_path

    if benchmark in Downstream.model_fields and not task:
        benchmark, task = None, benchmark
    settings = evaluation_settings(model, overrides, benchmark, task)
    # Only for plug-ins: otherwise, run inside a model's folder, this could import its files.
    if any(isinstance(part, PlugIn) for part in (settings.benchmark, *settings.tasks.values())):
        add_to_import_path([str(Path.cwd())])
    with redirect_stdout(sys.stderr):
        result, recoveries = evaluate_model(out, settings, task, original)
    for name, reason in result.get("left_out", {}).items():
        click.echo(f"Warning: {name} is left out, as {reason}.", err=True)
    if as_json:
        print_json(result)
        return
    reduced = result["reduced"]
    header = ["Metric", "Value*" if reduced else "Value"]
    epochs = result.get("epochs", [])
    once = {k: v for k, v in result["metrics"].items() if not any(k in epoch for epoch in epochs)}
    parts = [(header, [[key, f"{value:.4g}"] for key, value in once.items()])] * bool(
        once or not epochs
    )
    for keys, points in groupby(epochs, key=list):
        parts.append((keys, [[f"{value:.4g}" for value in point.values()] for point in points]))
    tables = [*(Table(*part) for part in parts[:-1]), Table(*parts[-1], reduced_note(reduced))]
    tables += [attacks_table({"Recovery": recoveries})] if recoveries else []
    print_tables(tables, f"Per example: {out.rstrip('/')}/examples.jsonl")
