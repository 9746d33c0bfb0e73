"""The Differences section: by how much one cell leads another, and whether that is noise."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sweep_service.reporting.analysis.differences import Comparison
from sweep_service.reporting.analysis.intervals import Interval
from sweep_service.reporting.analysis.results import CellGroup
from sweep_service.reporting.parts import tables
from sweep_service.reporting.parts.charts import Chart, Line, Panel, chart_from_rows
from sweep_service.reporting.parts.labels import means_note, metric_title
from sweep_service.reporting.parts.tables import ABSENT, Table, format_count, format_number
from sweep_service.reporting.sections.base import GroupContext, Part
from trainables.benchmarks.shared.resampling import RESAMPLES

_PLAIN_COLUMNS = ("Bootstrap low", "Bootstrap high", "t low", "t high", "Resampled")


def difference_parts(context: GroupContext) -> Iterator[Part | str]:
    group, across = context.group, context.across
    if context.results.manifest.report.compare and not (context.named or context.folders):
        yield "report.compare names no two cells here that are scored alike and have a mean."
    yield _margin_chart(group, context.named, "named_differences", "The named comparisons in {}")
    yield _pairs_table(group, context.named, "named_differences", "The named differences in {}")
    yield _pairs_table(group, across, "all_differences", "Differences in {} across all cells")
    within = " between optimizers" * bool(across)
    yield _margin_chart(
        group, context.comparisons, "differences", "The leader's margin in {}" + within
    )
    yield _pairs_table(group, context.comparisons, "differences", "Differences in {}" + within)


def compared_metrics(group: CellGroup, comparisons: Sequence[Comparison]) -> str:
    return " or ".join(dict.fromkeys(metric_title(group, c.metric) for c in comparisons))


def format_interval(interval: Interval | None, spec: str = "+.4f") -> list[str]:
    """Two entries of a table: the low and the high end."""
    return [format_number(end, spec) for end in interval] if interval else [ABSENT] * 2


def _margin_chart(
    group: CellGroup, comparisons: Sequence[Comparison], name: str, title: str
) -> Chart:
    def panel(comparison: Comparison) -> Panel:
        leader = comparison.pairs[0][0]
        margins = [(other, gap) for first, other, gap in comparison.pairs if first is leader]
        heading = f"{leader.label} minus"
        if comparison.baseline:
            margins = [(first, gap) for first, _, gap in comparison.pairs]
            heading = f"minus {comparison.pairs[0][1].label}"
        lines = [Line("", [0, 0], [-0.6, len(margins)], style="zero")]
        for row, (_, gap) in enumerate(margins):
            y = [row, row]
            if gap.bootstrap:
                lines.append(Line("bootstrap", gap.bootstrap, y, style="interval", color_index=5))
            if gap.adjusted:
                lines.append(Line("adjusted", gap.adjusted, y, style="whisker"))
            lines.append(Line("mean", [gap.mean], [row], style="point"))
        title = comparison.cells.title_with(heading)
        x_label = f"difference in {metric_title(group, comparison.metric)}"
        return Panel(title, x_label, "", lines, rows=[other.label for other, _ in margins])

    title = title.format(compared_metrics(group, comparisons))
    rows = [[panel(comparison)] for comparison in comparisons if comparison.pairs]
    caption = (
        "95% intervals. A lead counts only if the adjusted one excludes 0: it allows for the "
        "tuning of the rates and for the number of comparisons."
    )
    chart = chart_from_rows(name, title, rows, caption, means_note(group))
    return replace(chart, columns=3)


def _pairs_table(
    group: CellGroup, comparisons: Sequence[Comparison], name: str, title: str
) -> Table:
    header = ["Cell", "Minus", "Seeds", "Difference", "Adjusted low", "Adjusted high", "Told apart"]
    header += _PLAIN_COLUMNS
    rows = []
    for first, second, gap in (pair for comparison in comparisons for pair in comparison.pairs):
        numbers = [format_count(gap.seeds), format_number(gap.mean, "+.4f")]
        numbers += format_interval(gap.adjusted)
        plain = format_interval(gap.bootstrap) + format_interval(gap.t)
        resampled = " and ".join(gap.resampled) or "nothing"
        verdict = "yes" if gap.sign else "no" if gap.t else "no: one seed"
        rows.append([first.result.cell.title, second.label, *numbers, verdict, *plain, resampled])
    note = (
        "95% intervals over the seeds that both cells completed. The bootstrap is paired: each of "
        f"{RESAMPLES} draws takes the same seeds and, where rows are resampled, the same rows of "
        "each split for both cells and the reference model. The t interval is paired over seeds. "
        "The adjusted interval also allows for what a rate between those tried might add, for the "
        "luck of the seeds that chose each rate, and for the number of comparisons in this table. "
        "Two cells are told apart only if all three exclude 0. "
    )
    for reason in filter(None, dict.fromkeys(c.why_rows_not_resampled for c in comparisons)):
        note += (
            f"Rows were not resampled where {reason}; those intervals hold for these rows only. "
        )
    if count := max((comparison.adjusted_for for comparison in comparisons), default=0):
        note += (
            f"This table allows for {count} comparison{'s' * (count > 1)} and pools the noise of "
            "the cells that it compares, so another table adjusts the same pair differently. "
        )
    title = title.format(compared_metrics(group, comparisons))
    table = Table(header, rows, (note + means_note(group)).strip(), name, title, labels=2)
    return replace(
        table, folded=len(rows) > tables.MAX_UNFOLDED_ROWS, folded_columns=_PLAIN_COLUMNS
    )
