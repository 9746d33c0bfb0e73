"""The section Recovery: how much of the forgotten knowledge each attack brings back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from sweep_service.reporting.analysis.cell_sets import criterion_sets
from sweep_service.reporting.analysis.definitions import task_definition
from sweep_service.reporting.analysis.recovery import (
    WORST,
    Column,
    are_attacked_alike,
    column_of,
    headings,
    utility_metric,
)
from sweep_service.reporting.analysis.results import CellGroup, CellResult
from sweep_service.reporting.parts import tables
from sweep_service.reporting.parts.charts import Chart, Line, Panel, chart_from_rows
from sweep_service.reporting.parts.labels import (
    lost_seed_states,
    metric_terms,
    metric_title,
    reduced_note,
)
from sweep_service.reporting.parts.recovery_tables import (
    SCALE_NOTE,
    recovery_entry,
    recovery_notes,
    score_entry,
    worst_entry,
)
from sweep_service.reporting.parts.tables import ABSENT, SIGNIFICANT, Table, Terms, format_number
from sweep_service.reporting.sections.base import GroupContext
from sweep_service.scheduling.robustness.recovery import PENDING, Recovery, worst_case
from sweep_service.scheduling.selection import apply_sign
from trainables.store.records import Role

_MAX_CHART_ROWS = 20
_ENDS: dict[Role, float] = {"original": 1.0, "retrain": 0.0}


def recovery_parts(context: GroupContext) -> Iterator[Table | Chart | str]:
    group = context.group
    # Cells that can be compared stand together, the best by the objective first.
    blocks = [
        sorted((r for r in cells.results if r.recoveries), key=_by_objective)
        for cells in criterion_sets(group)
    ]
    cells = [result for block in blocks for result in block]
    recoveries = [each for result in cells for each in result.recoveries]
    if all(each.seeds == PENDING for each in recoveries):
        return
    details = _scores_table(cells)
    if any(each.estimate for each in recoveries):
        yield _recovery_table(group, blocks)
        yield _recovery_chart(group, blocks)
        yield replace(details, folded=True)
    else:
        yield from recovery_notes(result.recoveries for result in cells)
        yield (
            "A score near Original's shows that the knowledge is still "
            "there, but a lower one does not show that it is gone."
        )
        yield details


def _by_objective(result: CellResult) -> tuple[bool, float]:
    score = result.metrics.get(result.cell.compared_metric)
    return not score, -apply_sign(result.cell, score.mean) if score else 0.0


def _reductions(result: CellResult, recovery: Recovery) -> tuple[str, ...]:
    return result.cell.tasks[recovery.task].reduced


def _titles(cells: Sequence[CellResult]) -> dict[Column, str]:
    """Each attack's heading, with a star if it is reduced."""
    reduced = {column_of(each) for r in cells for each in r.recoveries if _reductions(r, each)}
    names = headings(each for result in cells for each in result.recoveries)
    return {column: name + "*" * (column in reduced) for column, name in names.items()}


def _reduced_note(cells: Sequence[CellResult], more: Sequence[str] = ()) -> str:
    notes = (note for r in cells for each in r.recoveries for note in _reductions(r, each))
    return reduced_note(tuple(dict.fromkeys([*more, *notes])))


def _terms(cells: Sequence[CellResult], columns: Sequence[Column]) -> Terms:
    names, terms = headings(each for r in cells for each in r.recoveries), {}
    for result in cells:
        for column in map(column_of, result.recoveries):
            if column in columns and (metric := task_definition(result.cell, *column)):
                terms[names[column]] = f"{metric.meaning.rstrip('.')}."
    return tuple(terms.items())


def _recovery_table(group: CellGroup, blocks: Sequence[Sequence[CellResult]]) -> Table:
    cells = [result for block in blocks for result in block]
    scaled = {column_of(each) for r in cells for each in r.recoveries if not each.no_scale}
    titles = {column: title for column, title in _titles(cells).items() if column in scaled}
    beside = (key for r in cells for key in (r.cell.compared_metric, utility_metric(r)) if key)
    keys, has_worst = list(dict.fromkeys(beside)), len(titles) > 1
    rows = []
    for role, level in _ENDS.items():
        scores = [format_number(group.references.get(role, {}).get(key)) for key in keys]
        levels = [format_number(level, ".2f")] * (has_worst + len(titles))
        rows.append([role.title(), *scores, *levels])
    for result in cells:
        lost = lost_seed_states(result.lost)
        means = (result.metrics[key].mean if key in result.metrics else None for key in keys)
        own = {column_of(each): each for each in result.recoveries}
        rows.append(
            [
                result.cell.title,
                *(lost or format_number(mean) for mean in means),
                *[worst_entry(result.recoveries)] * has_worst,
                *(recovery_entry(own.get(column)) for column in titles),
            ]
        )
    notes = [SCALE_NOTE, *recovery_notes(result.recoveries for result in cells)]
    if has_worst:
        notes.append(
            "The highest of noisy values tends to be too high; its interval allows for that."
        )
    if not all(map(are_attacked_alike, blocks)):
        notes.append("The cells' attacks differ in their settings, so their rows do not compare.")
    if chosen := [result for result in cells if result.is_flattered_by_attack]:
        by = " or ".join(dict.fromkeys(str(r.cell.settings.search.after_attack) for r in chosen))
        whose = "every cell" if chosen == cells else "; ".join(r.cell.title for r in chosen)
        notes.append(f"The rate of {whose} was chosen by {by}, so that score is optimistic.")
    header = ["Model", *(metric_title(group, key) for key in keys), *[WORST] * has_worst]
    starts = (2 + cells.index(block[0]) for block in blocks if block)
    return Table(
        [*header, *titles.values()],
        rows,
        " ".join([*notes, _reduced_note(cells, group.reduced)]).strip(),
        name="recovery",
        title="Recovery under attack",
        rules=frozenset(starts),
        terms=_terms(cells, list(titles)) + metric_terms(group, keys),
    )


def _scores_table(cells: Sequence[CellResult]) -> Table:
    """The numbers behind each recovery."""
    titles, rows = _titles(cells), []
    for column, title in titles.items():
        for result in cells:
            for each in (each for each in result.recoveries if column_of(each) == column):
                seeds = () if isinstance(each.seeds, str) else each.seeds
                before = [seed.before for seed in seeds if seed.before is not None]
                count = len(seeds[0].rows) if seeds else 0
                entries = [
                    tables.format_count(len(seeds)) if seeds else ABSENT,
                    tables.format_count(count) if count else ABSENT,
                    format_number(fmean(before) if before else None, SIGNIFICANT),
                    *map(score_entry, (each.seeds, each.original, each.retrain)),
                ]
                rows.append([title, result.cell.title, *entries])
    note = (
        "In each attack's own metric, as a mean over seeds. Before is the model without the "
        "attack; the last three columns are under it. Of several epochs, the highest counts."
    )
    return Table(
        ["Attack", "Model", "Seeds", "Rows", "Before", "After", "Original", "Retrain"],
        rows,
        f"{note} {_reduced_note(cells)}".strip(),
        name="attack_scores",
        title="Each attack's own scores",
        labels=2,
        rules=frozenset(i for i in range(1, len(rows)) if rows[i][0] != rows[i - 1][0]),
        terms=_terms(cells, list(titles)),
    )


def _recovery_chart(group: CellGroup, blocks: Sequence[Sequence[CellResult]]) -> Chart:
    cells = [result for block in blocks for result in block]
    titles, rows = _titles(cells), []
    for block in blocks if any(len(block) > 1 for block in blocks) else [cells]:
        if shown := [result for result in block if worst_case(result.recoveries)]:
            rows.append(list(_panels(group, shown[:_MAX_CHART_ROWS], titles)))
    caption = (
        "In the order of the table. If that order survives the attacks, the grey bars move right "
        "from top to bottom."
    )
    if any(len(block) > _MAX_CHART_ROWS for block in blocks):
        caption += f" Only the first {_MAX_CHART_ROWS} cells are shown."
    note = "* Reduced scores; see the table." * bool(_reduced_note(cells, group.reduced))
    return chart_from_rows("recovery", "What comes back, and at what utility", rows, caption, note)


def _panels(
    group: CellGroup, cells: Sequence[CellResult], titles: dict[Column, str]
) -> Iterator[Panel]:
    # The ends of the references' lines, and their marks, lie outside the panel.
    span, names = [-2, len(cells) + 1], []
    lines = [Line(role.title(), [level] * 2, span, style=role) for role, level in _ENDS.items()]
    for row, result in enumerate(cells):
        worst = worst_case(result.recoveries)
        assert worst
        names.append(result.cell.title + ("" if worst.is_complete else " (attack missing)"))
        if (low := worst.estimate.low) is not None and (high := worst.estimate.high) is not None:
            lines.append(Line("worst case, 95%", [low, high], [row, row], style="band"))
    for index, (column, title) in enumerate(titles.items()):
        points = [
            (each.estimate.value, row)
            for row, result in enumerate(cells)
            for each in result.recoveries
            if each.estimate and column_of(each) == column
        ]
        if points:
            x, y = zip(*points, strict=True)
            lines.append(Line(title, x, y, style="point", color_index=index))
    yield Panel("", "recovery", "", lines, rows=names)
    if key := utility_metric(cells[0]):
        lines = [
            Line("", [result.metrics[key].mean], [row], style="mean")
            for row, result in enumerate(cells)
            if key in result.metrics
        ]
        for role, scores in group.references.items() if lines else ():
            lines += (
                [Line(role.title(), [scores[key]] * 2, span, style=role)] if key in scores else []
            )
        yield Panel("", metric_title(group, key), "", lines, rows=names)
