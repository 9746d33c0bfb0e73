"""The command that tries a pruning rule on recorded curves."""

from typing import Any

import click

from sweep_service.cli.conventions import json_option, main, print_json, print_tables

_COUNT = click.IntRange(min=1)


@main.command()
@click.argument("curves")
@click.option(
    "--pruning",
    type=click.Choice(["forecast", "asha", "none"]),
    default="forecast",
    show_default=True,
    help="The rule to replay.",
)
@click.option("--confirm-top", type=_COUNT, default=1, show_default=True, help="Finalists to keep.")
@click.option("--concurrent", type=_COUNT, default=1, show_default=True, help="Slots of a cell.")
@click.option(
    "--orders",
    type=_COUNT,
    default=1,
    show_default=True,
    help="Seeded arrival orders. Shows the worst regret and the mean costs.",
)
@click.option("--shuffle", is_flag=True, help="Start the rates in a random order.")
@json_option
def replay(
    curves: str,
    pruning: str,
    confirm_top: int,
    concurrent: int,
    orders: int,
    shuffle: bool,
    as_json: bool,
) -> None:
    """Run the scheduler over a file of curves, or a finished unpruned sweep's folder."""
    from sweep_service.scheduling.recordings import read_recordings
    from sweep_service.scheduling.replay import replay_document

    rule = {"pruning": pruning, "confirm_top": confirm_top}
    document = replay_document(read_recordings(curves), rule, concurrent, orders, shuffle)
    if as_json:
        print_json(document)
        return
    from sweep_service.reporting.tables import Table, number, rate

    def costs(entry: dict[str, Any]) -> list[str]:
        return [
            number(entry["regret"]),
            f"{round(entry['epochs'], 1):g} of {entry['grid_epochs']}",
            f"{entry['epochs'] / entry['grid_epochs']:.1%}",
            *(f"{round(entry[key], 1):g}" for key in ("scorings", "makespan")),
        ]

    rows = [
        [" × ".join(map(str, cell["cell"].values())), rate(cell["lr"]), *costs(cell)]
        for cell in document["cells"]
    ]
    header = ["Cell", "Rate", "Regret", "Epochs", "Share", "Scorings", "Makespan"]
    note = "All: the worst regret, the sums of epochs and scorings, and the mean makespan."
    print_tables([Table(header, [*rows, ["All", "", *costs(document["totals"])]], note)])
