"""The winners: their scores, which leads are real, and how they got there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from sweep_service.reporting.charts import Chart, Line, Panel, chart_of
from sweep_service.reporting.differences import RESAMPLES, Contest, Difference, Interval, fields
from sweep_service.reporting.families import (
    Family,
    Model,
    families,
    levels,
    lines_of,
    scatter,
    varying,
)
from sweep_service.reporting.results import Group
from sweep_service.reporting.tables import (
    ABSENT,
    MOST_UNFOLDED,
    SIGNIFICANT,
    Table,
    count,
    means_note,
    metric_title,
    number,
    reduced_note,
    winners_table,
)
from trainables.store.records import History


def main_table(group: Group, contests: Sequence[Contest]) -> Table:
    """Cells that are compared stand together, so that bold cannot pass for the best of all."""
    blocks = [[each.result for each in field.members] for field in fields(group)]
    if all(len(block) == 1 for block in blocks):
        blocks = [group.cells]
    cells, first = [result for block in blocks for result in block], len(group.references)
    table = winners_table(replace(group, cells=cells))
    bold = frozenset(
        (first + cells.index(each.winner), 3 + group.headline.index(each.metric))
        for each in contests
        if each.winner and each.metric in group.headline
    )
    notes = ["Final scores at the winning rate: mean ± sample standard deviation over seeds."]
    if bold:
        axes = dict.fromkeys(key for each in blocks for key in varying(each))
        alike = f" that differs from it only in {' or '.join(axes)}" * (len(blocks) > 1)
        scored = " with a mean" * any(each.lost for each in cells)
        notes.append(f"Bold: told apart from every other cell{scored}{alike}.")
    elif contests:
        notes.append("No cell is bold: none is a clear winner among those it was compared with.")
    if over_rows := {name: ends for each in contests for name, ends in each.over_rows.items()}:
        ends = [None] * first + [over_rows.get(result.cell.id) for result in cells]
        rows = [[*row, *_ends(own, ".3f")] for row, own in zip(table.rows, ends, strict=True)]
        titles = (f"{_compared(group, contests)} {end}" for end in ("low", "high"))
        table = replace(table, header=[*table.header, *titles], rows=rows)
        notes.append(
            "Low and high, for a winner with one seed: a 95% bootstrap interval over rows, which "
            "leaves out the noise of training."
        )
    note = " ".join(filter(None, [*notes, table.note]))
    rules = frozenset(first + cells.index(block[0]) for block in blocks)
    return replace(
        table, name="winners", title="Each cell's winner", note=note, bold=bold, rules=rules
    )


def every_metric_table(group: Group) -> Table:
    scores = [list(each.metrics) for each in group.cells]
    scores += map(list, group.references.values())
    keys = list(dict.fromkeys(key for each in scores for key in each))
    table = winners_table(group, keys, SIGNIFICANT)
    return replace(table, name="all_metrics", title="Every metric of the winners", folded=True)


def differences_table(group: Group, contests: Sequence[Contest]) -> Table:
    rows = [
        [
            *(first.result.cell.title, second.label, count(gap.seeds), number(gap.mean, "+.4f")),
            *_ends(gap.bootstrap),
            *_ends(gap.t),
            " and ".join(gap.resampled) or "nothing",
            _verdict(gap),
        ]
        for contest in contests
        for first, second, gap in contest.pairs
    ]
    header = ["Cell", "Minus", "Seeds", "Difference", "Bootstrap low", "Bootstrap high"]
    header += ["t low", "t high", "Resampled", "Told apart"]
    notes = [
        f"95% intervals over the seeds that both cells completed. The bootstrap is paired: each of "
        f"{RESAMPLES} draws takes the same seeds and, where rows are resampled, the same rows of "
        "each split for both cells and the reference model. With few seeds it is too narrow, so "
        "two cells are told apart only if the paired t interval over seeds also excludes 0. "
        "The search seed chose each rate, which favours both cells, but not always equally.",
        *(
            f"Rows were not resampled where {reason}; those intervals hold for these rows only."
            for reason in dict.fromkeys(each.fallback for each in contests if each.fallback)
        ),
        means_note(group),
    ]
    title = f"Differences in {_compared(group, contests)}"
    table = Table(header, rows, " ".join(notes).strip(), "differences", title, labels=2)
    return replace(table, folded=len(rows) > MOST_UNFOLDED)


def differences_chart(group: Group, contests: Sequence[Contest]) -> Chart:
    def panel(contest: Contest) -> Panel:
        pairs = [each for each in contest.pairs if each[0] is contest.pairs[0][0]]
        lines = [Line("", [0, 0], [-0.6, len(pairs)], style="zero")] if pairs else []
        for row, (_, _, gap) in enumerate(pairs):
            if gap.bootstrap:
                lines.append(Line("bootstrap", gap.bootstrap, [row] * 2, style="interval", shade=5))
            if gap.t:
                lines.append(Line("t over seeds", gap.t, [row] * 2, style="whisker"))
            lines.append(Line("mean", [gap.mean], [row], style="point"))
        title = Family(contest.title, []).titled(f"{pairs[0][0].label} minus" if pairs else "")
        x = f"difference in {metric_title(group, contest.metric)}"
        return Panel(title, x, "", lines, rows=[second.label for _, second, _ in pairs])

    title = f"The leader's margin in {_compared(group, contests)}"
    rows = [[panel(each)] for each in contests]
    caption = "95% intervals. Two cells are told apart only if both exclude 0."
    chart = chart_of("differences", title, rows, caption, means_note(group))
    return replace(chart, columns=3)


def tradeoff_chart(group: Group) -> Chart:
    def panel(family: Family, x: str, y: str) -> Panel:
        lines = []
        for member in family.members:
            if member.result.metrics.keys() >= {x, y}:
                lines += scatter(member, [(e.metrics[x], e.metrics[y]) for e in member.result.runs])
        for role, metrics in group.references.items() if lines else ():
            if metrics.keys() >= {x, y}:
                lines.append(Line(role.title(), [metrics[x]], [metrics[y]], style=role))
        return Panel(family.title, metric_title(group, x), metric_title(group, y), lines)

    pair = group.first.tradeoff
    rows = [[panel(family, *pair)] for family in families(group)] if pair else []
    caption = "Each winner's mean; the faint marks are its seeds."
    note = means_note(group)
    return chart_of("tradeoff", "Forgetting against utility", rows, caption, note)


def training_charts(group: Group) -> Iterator[Chart]:
    caption = "The search seed of each winner."
    main, scored, logged = group.headline[0], [], []
    for family in families(group):
        models = [
            Model(each.result.cell.title, each.label, each.result.runs[:1], shade=each.shade)
            for each in family.members
        ]
        units = {each.result.cell.unit for each in family.members}
        # An epoch of one method is no match for an episode or a step of another.
        along = partial(_over_units, as_share=len(units) > 1)
        x = units.pop() if len(units) == 1 else "share of the run"
        lines = lines_of(models, partial(along, key=main, logged=False))
        lines += levels(group, main) if lines else []
        scored.append([Panel(family.title, x, metric_title(group, main), lines)])
        steps = (step for model in models for run in model.runs for step in run.steps)
        logged.append(
            [
                Panel(family.titled(key), x, "", lines_of(models, partial(along, key=key)))
                for key in dict.fromkeys(key for step in steps for key in step.logged)
            ]
        )
    yield chart_of("epochs", "Score over training", scored, caption, reduced_note(group.reduced))
    yield chart_of("logged", "What the method logged", logged, caption)


def _over_units(
    run: History, key: str, as_share: bool, logged: bool = True
) -> list[tuple[float, float]]:
    found = ((step.done, step.logged if logged else step.metrics or {}) for step in run.steps)
    return [(done / (run.done if as_share else 1), own[key]) for done, own in found if key in own]


def _compared(group: Group, contests: Sequence[Contest]) -> str:
    return " or ".join(dict.fromkeys(metric_title(group, each.metric) for each in contests))


def _ends(interval: Interval | None, form: str = "+.4f") -> list[str]:
    return [number(end, form) for end in interval] if interval else [ABSENT] * 2


def _verdict(gap: Difference) -> str:
    return "yes" if gap.sign else "no" if gap.t else "no: one seed"
