"""`sweep replay`."""

from functools import partial
from typing import Any

import click

from sweep_service.cli.base import json_option, main
from sweep_service.cli.output import print_json, print_tables

_count_option = partial(click.option, type=click.IntRange(min=1), default=1, show_default=True)


@main.command()
@click.argument("curves")
@click.option("--sampler", default="peak", show_default=True, help="As search.sampler.")
@click.option("--pruning", default="forecast", show_default=True, help="As search.pruning.")
@_count_option("--confirm-top", help="How many of the best trials the rule must keep.")
@_count_option("--concurrent", help="How many trials of a cell run at once.")
@_count_option("--orders", help="How often to replay, each time with other random trial speeds.")
@_count_option("--shifts", help="How many starting ranges to try, each one recorded rate higher.")
@click.option("--shuffle", is_flag=True, help="Start the rates in a random order.")
@json_option
def replay(
    curves: str,
    sampler: str,
    pruning: str,
    confirm_top: int,
    concurrent: int,
    orders: int,
    shifts: int,
    shuffle: bool,
    as_json: bool,
) -> None:
    """Try a search and its pruning rule on recorded curves, without training.

    CURVES is a JSON file of scores for each rate and epoch, or the folder of a finished sweep that
    ran with search.pruning=none. Regret is how far the chosen rate's final score is below the best
    rate's. With several orders or shifts, the worst regret and the mean costs are shown.
    """
    from sweep_service.scheduling.replay.recordings import read_recordings
    from sweep_service.scheduling.replay.summary import replay_document

    rule = {"sampler": sampler, "pruning": pruning, "confirm_top": confirm_top}
    document = replay_document(read_recordings(curves), rule, concurrent, orders, shuffle, shifts)
    if as_json:
        print_json(document)
        return
    from sweep_service.reporting.parts.tables import Table, format_lr, format_number

    def costs(entry: dict[str, Any]) -> list[str]:
        return [
            *(format_number(entry[key]) for key in ("regret", "mean_regret")),
            f"{round(entry['epochs'], 1):g} of {entry['grid_epochs']}",
            f"{entry['epochs'] / entry['grid_epochs']:.1%}",
            *(f"{round(entry[key], 1):g}" for key in ("scorings", "makespan")),
        ]

    rows = [
        [" × ".join(map(str, cell["cell"].values())), format_lr(cell["lr"]), *costs(cell)]
        for cell in document["cells"]
    ]
    header = ["Cell", "Rate", "Regret", "Mean regret", "Epochs", "Share", "Scorings", "Makespan"]
    note = "All: the worst and mean regret, the sums of epochs and scorings, and the mean makespan."
    print_tables([Table(header, [*rows, ["All", "", *costs(document["totals"])]], note)])
