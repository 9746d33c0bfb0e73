"""Figures of the search: scores against the learning rate, and against an optimizer's setting."""

from collections import defaultdict
from collections.abc import Iterator

from sweep_service.reporting.charts import Chart, Line, Panel, chart_of
from sweep_service.reporting.families import Family, Member, families, levels, rivals
from sweep_service.reporting.results import CellResult, Group
from sweep_service.reporting.tables import means_note, metric_title, rate, reduced_note
from trainables.store.records import History

# With fewer completed trials, a cell's curve has no shape.
_FEWEST_RATES = 3


def rate_chart(group: Group) -> Chart:
    """A panel per cell. Only a completed trial's score is a final one."""
    rows = [[_searched(each.result, group) for each in own.members] for own in families(group)]
    chart = chart_of("learning_rates", "Score against learning rate", rows)
    panels = chart.panels or [Panel("No trial has a learning rate yet", "learning rate", "")]
    caption = "The search seed. Marks on the lower edge are trials without a score."
    note = reduced_note(group.reduced)
    return Chart(chart.name, chart.title, panels, caption, note, chart.columns)


def component_chart(group: Group) -> Chart:
    def panel(family: Family, key: str) -> Panel:
        lines, ticks = [], dict[float, str]()
        for member in family.members:
            trials = [each for each in _by_rate(member.result) if each.state == "completed"]
            if (line := _scores(member.label, trials, key, "cell", member.shade)).x:
                lines.append(line)
                ticks |= {lr: rate(lr) for lr in line.x}
        shaped = any(len(line.x) >= _FEWEST_RATES for line in lines)
        lines = [*lines, *levels(group, key)] if shaped else []
        return Panel(family.title, "learning rate", metric_title(group, key), lines, True, ticks)

    rows = [[panel(family, key) for key in group.headline] for family in families(group)]
    caption = "Completed trials of the search seed."
    title = "Each headline metric against learning rate"
    return chart_of("rate_components", title, rows, caption, reduced_note(group.reduced))


def setting_chart(group: Group) -> Chart:
    """For cells that differ in one number of one optimizer, such as the spectral exponent."""

    def panel(family: Family, setting: str, members: list[Member], key: str) -> Panel:
        x = [each.result.cell.settings.optimizer.arguments[setting] for each in members]
        scores = [each.result.metrics[key] for each in members]
        std = [each.std or 0.0 for each in scores]
        line = Line(
            members[0].result.cell.settings.optimizer.name, x, [s.mean for s in scores], std
        )
        return Panel(family.title, setting, metric_title(group, key), [line, *levels(group, key)])

    rows = [
        [
            panel(family, setting, members, key)
            for key in group.headline
            if all(key in each.result.metrics for each in members)
        ]
        for family in rivals(group)
        for setting, members in _along_one_setting(family)
    ]
    caption = "Each point is a cell's winner, at its own rate: mean ± standard deviation."
    title = "Scores against the optimizer's setting"
    return chart_of("optimizer_setting", title, rows, caption, means_note(group))


def _along_one_setting(family: Family) -> Iterator[tuple[str, list[Member]]]:
    kinds = defaultdict(list)
    for member in family.members:
        if member.result.metrics:
            kinds[member.result.cell.settings.optimizer.name].append(member)
    for members in kinds.values():
        given = [each.result.cell.settings.optimizer.arguments for each in members]
        varied = [key for key in given[0] if any(e.get(key) != given[0][key] for e in given)]
        if len(varied) == 1 and all(type(e.get(varied[0])) in (int, float) for e in given):
            order = sorted(range(len(members)), key=lambda index: given[index][varied[0]])
            yield varied[0], [members[index] for index in order]


def _by_rate(result: CellResult) -> list[History]:
    trials = (each for each in result.standings.searches if each.trial.lr)
    return sorted(trials, key=lambda each: each.trial.lr or 0)


def _scores(
    label: str, trials: list[History], key: str, style: str, shade: int | None = None
) -> Line:
    scored = [each for each in trials if key in each.metrics]
    x, y = [each.trial.lr or 0 for each in scored], [each.metrics[key] for each in scored]
    return Line(label, x, y, style=style, shade=shade)


def _searched(result: CellResult, group: Group) -> Panel:
    metric, trials = result.cell.metric, _by_rate(result)
    kinds = defaultdict(list)
    for each in trials:
        unscored = each.state == "pruned" and not each.metrics
        kinds["unscored" if unscored else each.state if each.outcome else "unfinished"].append(each)
    # Trials that differ in more than the rate lie on no one curve.
    joined = "point" if result.cell.settings.search.space else "cell"
    lines = [
        _scores("completed", kinds["completed"], metric, joined),
        _scores("pruned (score when stopped)", kinds["pruned"], metric, "pruned"),
        _scores("winner", result.runs[:1] if result.lr else [], metric, "winner"),
    ]
    for style in ("unscored", "diverged", "failed", "unfinished"):
        label = "pruned before scoring" if style == "unscored" else style
        lines.append(Line(label, [each.trial.lr or 0 for each in kinds[style]], style=style))
    lines = [*(line for line in lines if line.x), *levels(group, metric)] if trials else []
    ticks = {each.trial.lr or 0: rate(each.trial.lr) for each in trials}
    title = metric_title(group, metric)
    return Panel(result.cell.title, "learning rate", title, lines, True, ticks)
