"""Scores of cells that differ in one number of one optimizer, such as a momentum."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from sweep_service.reporting.analysis.cell_sets import SWEEP_AXIS, optimizer_sets
from sweep_service.reporting.analysis.results import CellGroup, CellResult
from sweep_service.reporting.parts.charts import Chart, Line, Panel, chart_from_rows
from sweep_service.reporting.parts.labels import means_note, metric_title, reduced_note
from sweep_service.reporting.parts.lines import reference_lines
from sweep_service.reporting.parts.tables import format_lr


@dataclass(frozen=True)
class _Series:
    """Cells of one optimizer, in the order of the one setting in which they differ."""

    title: str
    setting: str
    cells: list[CellResult]

    def panel(
        self, group: CellGroup, key: str, y: Sequence[float], std: Sequence[float] = ()
    ) -> Panel:
        x = [result.cell.settings.optimizer.arguments[self.setting] for result in self.cells]
        lines = [Line(self.cells[0].cell.settings.optimizer.name, x, y, std)]
        lines += reference_lines(group, key)
        return Panel(self.title, self.setting, metric_title(group, key), lines)


def optimizer_setting_parts(group: CellGroup) -> Iterator[Chart | str]:
    all_series = list(_series_along_one_setting(group))
    yield from _averaged_over_rates(group, all_series)
    yield _at_the_winning_rates(group, all_series)


def _averaged_over_rates(group: CellGroup, all_series: list[_Series]) -> Iterator[Chart | str]:
    """Every point averages the same rates: a cell's own would favour one whose poor rates ended."""
    rows, notes, lacking = [], [], []
    for series in all_series:
        by_cell = list(map(_final_scores_by_rate, series.cells))
        rates = sorted(set(by_cell[0]).intersection(*by_cell))
        if len(rates) < 2:
            lacking += [series] * all(r.cell.settings.search.size > 1 for r in series.cells)
            continue
        runs = [[scores[rate] for rate in rates] for scores in by_cell]
        keys = (k for k in group.headline if all(k in run for cell in runs for run in cell))
        means = {key: [fmean(run[key] for run in cell) for cell in runs] for key in keys}
        rows.append([series.panel(group, key, y) for key, y in means.items()])
        where = f" for {series.title}" if series.title else ""
        notes.append(f"Rates{where}: {', '.join(map(format_lr, rates))}.")
    caption = (
        "Each point is the mean final score of the search seed, over the rates that ran to the end "
        "in every cell of its panel."
    )
    title = "Scores against the optimizer's setting, averaged over rates"
    note = " ".join([*notes, reduced_note(group.reduced)]).strip()
    yield chart_from_rows("optimizer_setting_over_rates", title, rows, caption, note)
    if lacking:
        names = "; ".join(" by ".join(filter(None, (s.title, s.setting))) for s in lacking)
        yield (
            f"Scores are not averaged over rates ({names}), since fewer than two rates ran to the "
            "end in all the cells. With search.pruning: none, every starting rate does."
        )


def _final_scores_by_rate(result: CellResult) -> dict[float, Mapping[str, float]]:
    """Empty if the trials differ in more than the rate."""
    if result.cell.settings.search.space:
        return {}
    completed = (run for run in result.ranking.searches if run.state == "completed")
    return {run.trial.lr: run.metrics for run in completed if run.trial.lr}


def _at_the_winning_rates(group: CellGroup, all_series: list[_Series]) -> Chart:
    def panel(series: _Series, key: str) -> Panel:
        scores = [result.metrics[key] for result in series.cells]
        return series.panel(group, key, [s.mean for s in scores], [s.std or 0.0 for s in scores])

    rows = [
        [panel(series, k) for k in group.headline if all(k in r.metrics for r in series.cells)]
        for series in all_series
    ]
    caption = "Each point is a cell's winner, at its own rate: mean ± standard deviation."
    title = "Scores against the optimizer's setting"
    return chart_from_rows("optimizer_setting", title, rows, caption, means_note(group))


def _series_along_one_setting(group: CellGroup) -> Iterator[_Series]:
    for cell_set in optimizer_sets(group):
        by_optimizer = defaultdict(list)
        for result in (member.result for member in cell_set.members if member.result.metrics):
            # Two sweeps may differ in anything else, so their cells lie on no one curve.
            sweep = str(result.cell.axes.get(SWEEP_AXIS, ""))
            by_optimizer[sweep, result.cell.settings.optimizer.name].append(result)
        for (sweep, _), cells in by_optimizer.items():
            settings = {result: result.cell.settings.optimizer.arguments for result in cells}
            first, *others = settings.values()
            varied = [key for key in first if any(other.get(key) != first[key] for other in others)]
            types = {type(arguments.get(key)) for arguments in settings.values() for key in varied}
            if len(varied) == 1 and types <= {int, float}:
                ordered = sorted(cells, key=lambda result: settings[result][varied[0]])
                yield _Series(cell_set.title_with(sweep), varied[0], ordered)
