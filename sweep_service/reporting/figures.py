"""The objective against the learning rate."""

import io
import math
import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from sweep_service.reporting.results import CellResult, Group
from sweep_service.reporting.tables import metric_title, rate, reduced_note

_MOST_COLUMNS = 5
_MOST_TICKS = 10


def rate_figure(group: Group) -> bytes:
    """A PNG with a panel per cell. Only a completed trial's score is a final one."""
    count = len(group.cells)
    columns = min(
        count, _MOST_COLUMNS, len({each.cell.settings.optimizer.name for each in group.cells})
    )
    columns = columns if columns > 1 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(3.3 * columns, 6.5), 2.5 * rows + 1.1), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for panel, result in zip(panels.flat, group.cells, strict=False):
        _draw(panel, result, group)
    for panel in panels.flat[count:]:
        panel.set_visible(False)
    for panel in panels[:, 0]:
        panel.set_ylabel(metric_title(group, group.first.metric), parse_math=False)
    entries = {
        k: v for p in panels.flat for v, k in zip(*p.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=3, frameon=False)
    note = textwrap.fill(reduced_note(group.first.reduced), int(figure.get_figwidth() * 17))
    figure.supxlabel(note, fontsize=7, parse_math=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()


def _draw(panel: Axes, result: CellResult, group: Group) -> None:
    metric = result.cell.metric
    trials = sorted(
        (e for e in result.standings.searches if e.trial.lr), key=lambda e: e.trial.lr or 0
    )
    scored = [each for each in trials if each.metrics]
    styles = {
        "completed": {"marker": "o", "color": "tab:blue", "label": "completed"},
        "pruned": {
            "marker": "o",
            "color": "grey",
            "mfc": "none",
            "ls": "",
            "label": "pruned (score when stopped)",
        },
    }
    for state, style in styles.items():
        points = [(each.trial.lr, each.metrics[metric]) for each in scored if each.state == state]
        if points:
            panel.plot(*zip(*points, strict=True), **style)  # type: ignore[arg-type]
    # These have no score, so they sit on the axis.
    for label, marker, color, rates in (
        ("diverged", "x", "tab:red", [e.trial.lr for e in trials if e.state == "diverged"]),
        (
            "pruned before scoring",
            "^",
            "grey",
            [e.trial.lr for e in trials if e.state == "pruned" and not e.metrics],
        ),
    ):
        if rates:
            on_axis = {"transform": panel.get_xaxis_transform(), "clip_on": False}
            panel.plot(rates, [0] * len(rates), marker, color=color, label=label, **on_axis)  # type: ignore[arg-type]
    if result.winner and result.lr:
        best = result.winner.search.metrics[metric]
        panel.plot(result.lr, best, "*", color="tab:orange", markersize=13, label="winner")
    for role, metrics in group.references.items():
        if metrics:
            dashes = "--" if role == "retrain" else ":"
            panel.axhline(metrics[metric], ls=dashes, color="black", lw=1, label=role.title())
    if trials:
        panel.set_xscale("log")
        tried = sorted({each.trial.lr for each in trials if each.trial.lr})
        ticks = tried[:: math.ceil(len(tried) / _MOST_TICKS)]
        panel.set_xticks(ticks, list(map(rate, ticks)), fontsize=7, rotation=45)
        panel.xaxis.set_minor_locator(NullLocator())
    panel.set_title(textwrap.fill(result.cell.title, 38), fontsize=10, parse_math=False)
    panel.set_xlabel("learning rate")
