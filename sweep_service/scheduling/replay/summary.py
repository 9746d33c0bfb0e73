"""What `sweep replay` reports: regret and cost, over orders of arrival and starting ranges."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.schema.documents import validate
from search_spaces.schema.search import Search
from sweep_service.scheduling.replay.recordings import Recording
from sweep_service.scheduling.replay.simulation import ReplayResult, replay


def replay_document(
    recordings: Sequence[Recording],
    rule: Mapping[str, Any],
    slots: int = 1,
    orders: int = 1,
    shuffle: bool = False,
    shifts: int = 1,
) -> dict[str, Any]:
    """Over several replays of a cell, `lr` and `regret` are the worst one's, and the rest means."""
    search, cells = validate(Search, dict(rule)), []
    for recording in recordings:
        rules = [{**rule, **span} for span in _starting_ranges(recording, shifts)]
        results = [
            replay(recording, r, slots, seed, shuffle) for r in rules for seed in range(orders)
        ]
        cells.append(_cell_summary(recording, results))
    costs = ("epochs", "grid_epochs", "scorings", "makespan")
    sums = {key: sum(cell[key] for cell in cells) for key in costs}
    return {
        "sampler": search.sampler,
        "pruning": search.pruning,
        "concurrent": slots,
        "orders": orders,
        "shifts": shifts,
        "cells": cells,
        "totals": {
            "regret": max((c["regret"] for c in cells if c["regret"] is not None), default=None),
            "mean_regret": _mean(cell["mean_regret"] for cell in cells),
            "share": sums["epochs"] / sums["grid_epochs"],
            "makespan": sums.pop("makespan") / len(cells),
            **sums,
        },
    }


def _starting_ranges(recording: Recording, shifts: int) -> Iterator[dict[str, Any]]:
    """Ranges of one width, the first from the lowest recorded rate and the last to the highest."""
    rates = sorted(recording.runs)
    if shifts == 1:
        yield {}
    elif shifts >= len(rates):
        raise BadInput(f"--shifts: {recording.cell.title} has only {len(rates)} recorded rates")
    else:
        yield from ({"lr": {"low": rates[i], "high": rates[i - shifts]}} for i in range(shifts))


def _cell_summary(recording: Recording, replays: Sequence[ReplayResult]) -> dict[str, Any]:
    worst = max(replays, key=lambda result: result.regret or 0.0)
    return {
        "cell": recording.cell.axes,
        "lr": worst.lr,
        "regret": worst.regret,
        "mean_regret": _mean(result.regret for result in replays),
        "epochs": worst.epochs if len(replays) == 1 else fmean(result.epochs for result in replays),
        "most_epochs": max(result.epochs for result in replays),
        "grid_epochs": sum(len(run.steps) + run.diverged for run in recording.runs.values()),
        "scorings": fmean(result.scorings for result in replays),
        "makespan": fmean(result.makespan for result in replays),
    }


def _mean(values: Iterable[float | None]) -> float | None:
    return fmean(known) if (known := [value for value in values if value is not None]) else None
