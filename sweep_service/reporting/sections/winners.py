"""The sections Winners and Scores: the final scores of each cell's best trial."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sweep_service.reporting.analysis import cell_sets
from sweep_service.reporting.analysis.cell_sets import CellSet
from sweep_service.reporting.analysis.costs import train_seconds
from sweep_service.reporting.analysis.differences import Comparison
from sweep_service.reporting.analysis.results import NO_BETTER, CellGroup, CellResult
from sweep_service.reporting.parts import tables
from sweep_service.reporting.parts.charts import Chart, Line, Panel, chart_from_rows
from sweep_service.reporting.parts.labels import (
    TIME_NOTE,
    book_label,
    lost_seed_states,
    means_note,
    method_labels,
    metric_terms,
    metric_title,
)
from sweep_service.reporting.parts.lines import reference_lines, seed_scatter
from sweep_service.reporting.parts.tables import ABSENT, SIGNIFICANT, Table, format_number
from sweep_service.reporting.parts.views import view_parts
from sweep_service.reporting.sections.base import GroupContext, Part
from sweep_service.reporting.sections.differences import compared_metrics, format_interval
from sweep_service.reporting.sections.optimizer_setting import optimizer_setting_parts
from sweep_service.reporting.sections.ranking import scores_chart
from trainables.store.records import History

# Times that span more than this factor get a logarithmic axis.
_MAX_LINEAR_SPAN = 30


def winner_parts(context: GroupContext) -> Iterator[Part]:
    """What the report opens with, after its findings."""
    yield _main_table(context.group, context.comparisons)
    yield scores_chart(context.group)


def score_parts(context: GroupContext) -> Iterator[Part | str]:
    yield _all_metrics_table(context.group)
    yield from view_parts(context.results, context.group)
    yield _tradeoff_chart(context.group)
    yield _cost_chart(context.group)
    yield from optimizer_setting_parts(context.group)


def winners_table(group: CellGroup, metrics: Sequence[str] = (), spec: str = ".3f") -> Table:
    """A row for each reference model and winner, with `metrics` or else the headline metrics."""
    keys = metrics or group.headline
    drawn = {r: r.winner.search.trial.sampled if r.winner else {} for r in group.cells}
    searched = list(dict.fromkeys(key for sampled in drawn.values() for key in sampled))
    blanks = [ABSENT] * (2 + len(searched))
    rows = [
        [role.title(), *blanks, *(format_number(scores.get(key), spec) for key in keys)]
        for role, scores in group.references.items()
    ]
    for result, sampled in drawn.items():
        epoch = f", {result.cell.unit} {result.chosen_epoch}" if result.chosen_epoch else ""
        settings = (tables.format_setting(sampled[k]) if k in sampled else ABSENT for k in searched)
        seeds = tables.format_seed_count(len(result.runs), len(result.lost))
        lost, rate = lost_seed_states(result.lost), tables.format_lr(result.lr)
        means = (lost or tables.format_mean_std(result.metrics.get(key), spec) for key in keys)
        title = result.cell.title + epoch
        rows.append([title, rate, *settings, seeds if result.winner else ABSENT, *means])
    header = ["Cell", "Rate", *searched, "Seeds", *(metric_title(group, key) for key in keys)]
    notes = list(map(_row_note, group.cells))
    if any(notes):
        books = [book_label(group.first_cell.settings.benchmark)] * len(group.references)
        verdicts = [note or ABSENT for note in (*books, *notes)]
        header, rows = [*header, "Note"], [[*r, v] for r, v in zip(rows, verdicts, strict=True)]
    return Table(header, rows, means_note(group), terms=metric_terms(group, keys))


def _row_note(result: CellResult) -> str:
    """A row of a cell that is cancelled or unfinished is only its best so far."""
    notes = ["" if result.finished else result.doubt, NO_BETTER * result.no_better_than_original]
    return ", ".join(filter(None, [*method_labels(result.cell.settings), *notes]))


def _main_table(group: CellGroup, comparisons: Sequence[Comparison]) -> Table:
    """Cells that are compared stand in one block, so that bold cannot pass for the best of all."""
    blocks = [[m.result for m in block.members] for block in cell_sets.comparison_sets(group)]
    if all(len(block) == 1 for block in blocks):
        blocks = [group.cells]
    cells = [result for block in blocks for result in block]
    row_of = {result: row for row, result in enumerate(cells, len(group.references))}
    table = winners_table(replace(group, cells=cells))
    bold = frozenset(
        (
            row_of[comparison.winner],
            table.header.index("Seeds") + 1 + group.headline.index(comparison.metric),
        )
        for comparison in comparisons
        if comparison.winner and comparison.metric in group.headline
    )
    notes = ["Final scores at the winning rate: mean ± sample standard deviation over seeds."]
    notes += _selection_notes(cells)
    if bold:
        axes = dict.fromkeys(key for block in blocks for key in cell_sets.varying_axes(block))
        within = f" that differs from it only in {' or '.join(axes)}" if len(blocks) > 1 else ""
        scored = " with a mean" if any(result.lost for result in cells) else ""
        notes.append(f"Bold: told apart from every other cell{scored}{within}.")
    elif comparisons:
        notes.append("No cell is bold: none is a clear winner among those it was compared with.")
    if by_cell := dict(item for c in comparisons for item in c.single_seed_intervals.items()):
        by_row = {row: by_cell.get(result) for result, row in row_of.items()}
        rows = [[*row, *format_interval(by_row.get(i), ".3f")] for i, row in enumerate(table.rows)]
        titles = (f"{compared_metrics(group, comparisons)} {end}" for end in ("low", "high"))
        table = replace(table, header=[*table.header, *titles], rows=rows)
        notes.append(
            "Low and high, for a winner with one seed: a 95% bootstrap interval over rows, which "
            "leaves out the noise of training."
        )
    note, title = " ".join([*notes, table.note]).strip(), "Each cell's winner"
    rules = frozenset(row_of[block[0]] for block in blocks)
    return replace(table, name="winners", title=title, note=note, bold=bold, rules=rules)


def _selection_notes(cells: Sequence[CellResult]) -> Iterator[str]:
    """How the winners were chosen, where that is not the benchmark's own protocol."""
    rules = defaultdict(list)
    for cell in (result.cell for result in cells):
        search = cell.settings.search
        is_named = search.maximize or search.minimize or search.keep or search.after_attack
        if is_named or search.epoch == "best":
            rule = [f"by the {'highest' if cell.mode == 'max' else 'lowest'} {cell.metric}"]
            rule += [f"at the first seed's best {cell.unit}"] * (search.epoch == "best")
            rule += (f"keeping {100 * v:g}% of Original's {k}" for k, v in cell.floors.items())
            if search.after_attack:
                rule.append(f"then among the best {search.confirm_top} by {search.after_attack}")
            rules[", ".join(rule)].append(cell.title)
    for text, titles in rules.items():
        yield f"{'Winners' if len(titles) == len(cells) else '; '.join(titles)}: chosen {text}."


def _all_metrics_table(group: CellGroup) -> Table:
    keys = [key for result in group.cells for key in result.metrics]
    keys += [key for metrics in group.references.values() for key in metrics]
    table = winners_table(group, list(dict.fromkeys(keys)), SIGNIFICANT)
    return replace(table, name="all_metrics", title="Every metric of the winners", folded=True)


def _tradeoff_chart(group: CellGroup) -> Chart:
    """The two metrics that the benchmark names as its `tradeoff`, against each other."""

    def panel(cell_set: CellSet, x: str, y: str) -> Panel:
        lines = []
        for member in cell_set.members:
            if member.result.metrics.keys() >= {x, y}:
                points = [(run.metrics[x], run.metrics[y]) for run in member.result.runs]
                lines += seed_scatter(member, points)
        for role, metrics in group.references.items() if lines else ():
            if metrics.keys() >= {x, y}:
                lines.append(Line(role.title(), [metrics[x]], [metrics[y]], style=role))
        return Panel(cell_set.title, metric_title(group, x), metric_title(group, y), lines)

    pair = group.first_cell.tradeoff
    rows = [[panel(cell_set, *pair)] for cell_set in cell_sets.panel_sets(group)] if pair else []
    title = "Forgetting against utility"
    caption = "Each winner's mean; the faint marks are its seeds."
    chart = chart_from_rows("tradeoff", title, rows, caption, means_note(group))
    return replace(chart, terms=metric_terms(group, pair or ()))


def _cost_chart(group: CellGroup) -> Chart:
    """Each winner's main score against the time that one run of it takes."""
    key = group.headline[0]
    # A method that ends in no single model may do its learning at the test.
    counts_test = not all(result.cell.ends_in_a_model for result in group.cells)
    x_label = "seconds of training and the last test" if counts_test else "seconds of training"

    def point(run: History) -> tuple[float, float]:
        return train_seconds(run) + counts_test * run.steps[-1].score_seconds, run.metrics[key]

    def panel(cell_set: CellSet) -> Panel:
        lines = []
        for member in cell_set.members:
            runs = [] if member.result.lost else member.result.runs
            lines += seed_scatter(member, [point(run) for run in runs if key in run.metrics])
        times = [x for line in lines for x in line.x]
        log_x = bool(times) and 0 < _MAX_LINEAR_SPAN * min(times) < max(times)
        lines += reference_lines(group, key) if lines else []
        return Panel(cell_set.title, x_label, metric_title(group, key), lines, log_x)

    caption = f"One run of each winner; the faint marks are its seeds. {TIME_NOTE}"
    rows = [[panel(cell_set)] for cell_set in cell_sets.panel_sets(group)]
    return chart_from_rows("cost", "Score against compute", rows, caption, means_note(group))
