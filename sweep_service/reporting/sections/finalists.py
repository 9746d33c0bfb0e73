"""The table that explains a choice by `search.after_attack`."""

from sweep_service.reporting.analysis.recovery import utility_metric
from sweep_service.reporting.analysis.results import (
    CellGroup,
    CellResult,
    MeanStd,
    mean_std_by_metric,
)
from sweep_service.reporting.parts.labels import metric_title, reduced_note
from sweep_service.reporting.parts.tables import (
    ABSENT,
    SIGNIFICANT,
    Missing,
    Table,
    format_lr,
    format_mean_std,
)
from sweep_service.scheduling.race import Finalist


def finalists_table(group: CellGroup) -> Table:
    """A row for each finalist of each cell that chooses by an attack."""
    cells = [r for r in group.cells if r.cell.settings.search.after_attack and r.finished]
    keys = list(dict.fromkeys(k for r in cells for k in (r.cell.metric, utility_metric(r)) if k))
    names = list(dict.fromkeys(str(r.cell.settings.search.after_attack) for r in cells))
    rows, rules = list[list[str]](), set()
    for result in cells:
        rules.add(len(rows))
        attacked = (
            {a.finalist.search.trial.id: a for a in result.choice.finalists}
            if result.choice
            else {}
        )
        for finalist in sorted(result.ranking.finalists, key=lambda each: each.lr):
            score: str = ABSENT
            if each := attacked.get(finalist.search.trial.id):
                spread = MeanStd.of(each.by_seed) if each.by_seed else None
                score = Missing(each.missing) or format_mean_std(spread, SIGNIFICANT)
            means = (
                {} if finalist.lost else mean_std_by_metric([r.metrics for r in finalist.completed])
            )
            own = result.cell.settings.search.after_attack
            rows.append(
                [
                    result.cell.title,
                    format_lr(finalist.search.trial.lr),
                    *(format_mean_std(means.get(key)) for key in keys),
                    *(score if name == own else ABSENT for name in names),
                    _verdict(result, finalist, bool(each)),
                ]
            )
    note = (
        "Mean ± sample standard deviation over seeds. The finalist that gives away least wins. "
        "Those within a standard error of it tie with it, as do all at or below Retrain, and a tie "
        "goes to the better objective."
    )
    if any(result.is_flattered_by_attack for result in cells):
        note += " The winner's score is optimistic, as the attack's rows are the reported ones."
    elif cells and all(result.cell.chosen_on_validation for result in cells):
        note += " The attacks' scores here are on validation rows, where a task has those."
    return Table(
        ["Cell", "Rate", *(metric_title(group, key) for key in keys), *names, "Result"],
        rows,
        f"{note} {reduced_note(group.reduced)}".strip(),
        name="finalists",
        title="The choice after an attack",
        labels=2,
        rules=frozenset(rules - {0}),
    )


def _verdict(result: CellResult, finalist: Finalist, was_attacked: bool) -> str:
    ranking = result.ranking
    if finalist is result.winner:
        return "chosen"
    if finalist is ranking.winner:
        return "best by the objective"
    if was_attacked or not ranking.winner:
        return finalist.fault or ABSENT
    return ranking.why_no_contender(finalist) or "not among the best"
