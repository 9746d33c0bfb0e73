"""What the attacks show about a sweep's winners, as sentences and as plain numbers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import Any

from sweep_service.reporting.analysis.definitions import benchmark_definition, metric_name
from sweep_service.reporting.analysis.results import TIE_TOLERANCE, CellResult
from sweep_service.scheduling.robustness.recovery import (
    NO_GAP,
    NO_RETRAIN,
    PENDING,
    AttackScore,
    Estimate,
    Recovery,
    worst_case,
)
from sweep_service.scheduling.selection import apply_sign

WORST = "Worst case"
# A task and one of its metrics.
Column = tuple[str, str]
# A model that keeps less than this share of Original's utility is broken.
_LEAST_UTILITY = 0.5
# An attack that raises no model's recovery by this much has brought nothing back.
_LEAST_RISE = 0.05


def column_of(recovery: Recovery) -> Column:
    return recovery.task, recovery.attack.metric


def headings(recoveries: Iterable[Recovery]) -> dict[Column, str]:
    """Each attack's name, with its task and metric if another has that name too."""
    names = {column_of(each): each.attack.name for each in recoveries}
    counts = Counter([WORST, *names.values()])
    return {
        column: f"{name} ({'.'.join(column)})" if counts[name] > 1 else name
        for column, name in names.items()
    }


def weak_attacks_note(recoveries: Sequence[Recovery]) -> str:
    """Names the attacks that every model passes as well as no attack, which proves little."""
    is_weak: dict[Column, bool] = {}
    for each in recoveries:
        if each.estimate:
            is_unmoved = each.before is not None and each.estimate.value < each.before + _LEAST_RISE
            is_weak[column_of(each)] = is_weak.get(column_of(each), True) and is_unmoved
    listed = ", ".join(name for column, name in headings(recoveries).items() if is_weak.get(column))
    note = f"These attacks raised no model's recovery by {_LEAST_RISE}, and may be too weak"
    return f"{note}: {listed}." if listed else ""


def utility_metric(result: CellResult) -> str | None:
    """What the benchmark sets against forgetting."""
    return result.cell.tradeoff[1] if result.cell.tradeoff else None


def recovery_entries(recoveries: Sequence[Recovery]) -> list[dict[str, Any]]:
    """One model's recoveries for JSON, an entry for each attack and then the worst case."""
    entries, names = [], headings(recoveries)
    for each in recoveries:
        entry: dict[str, Any] = {"attack": names[column_of(each)], "task": each.task}
        entry |= {"metric": each.attack.metric, **_numbers(each.estimate), "before": each.before}
        entry |= {"why_not": each.no_scale or each.missing or None, "score": each.score}
        ends = {"original": each.original, "retrain": each.retrain}
        entry |= {k: v.value if isinstance(v, AttackScore) else None for k, v in ends.items()}
        entries.append(entry)
    if worst := worst_case(recoveries):
        # An incomplete one has only its lower end, so that no script takes it for the worst.
        numbers = _numbers(worst.estimate) | ({} if worst.is_complete else {"recovery": None})
        why_not = None if worst.is_complete else "an attack is missing"
        under = names[column_of(worst.under)]
        entries.append({"attack": WORST, **numbers, "why_not": why_not, "under": under})
    return entries


def _numbers(estimate: Estimate | None) -> dict[str, float | None]:
    values = (estimate.value, estimate.low, estimate.high) if estimate else (None,) * 3
    return dict(zip(("recovery", "low", "high"), values, strict=True))


def recovery_findings(ranked: Sequence[CellResult]) -> Iterator[str]:
    """Whether the order of `ranked`, which is by the objective, holds under attack."""
    attacked = [result for result in ranked if result.recoveries]
    recoveries = [each for result in attacked for each in result.recoveries]
    if not recoveries or any(each.missing == PENDING for each in recoveries):
        return
    if not any(each.estimate for each in recoveries):
        reasons = {each.no_scale for each in recoveries}
        if NO_RETRAIN in reasons:
            yield "Without Retrain's weights, what the attacks bring back cannot be put on a scale."
        elif NO_GAP in reasons and "" not in reasons:
            yield "No attack gets clearly more from Original than from Retrain, so none can judge."
        else:
            yield "No attack has a full result, so nothing is known of what comes back."
        return
    sentences = [_verdict(attacked), _worst_of(attacked[0]), _least(attacked)]
    sentences += [_without_scale(recoveries), weak_attacks_note(recoveries)]
    if any(result.is_flattered_by_attack for result in attacked):
        sentences.append("An attack chose the rates, so its scores are optimistic.")
    yield " ".join(filter(None, sentences))


def _without_scale(recoveries: Sequence[Recovery]) -> str:
    """A low worst case says less if it is the worst of few."""
    every = set(map(column_of, recoveries))
    count = len(every - {column_of(each) for each in recoveries if not each.no_scale})
    return f"{count} of the {len(every)} attacks could not judge any model." if count else ""


def _is_broken(result: CellResult) -> bool:
    """Where no utility is known of which more is better, the objective has to tell."""
    key = utility_metric(result) or ""
    own, original = result.metrics.get(key), result.original_metrics.get(key, 0.0)
    metric = benchmark_definition(result.cell, key)
    if own is None or original <= 0 or (metric and metric.better != "higher"):
        return result.no_better_than_original
    return own.mean < _LEAST_UTILITY * original


def _complete(results: Sequence[CellResult]) -> dict[CellResult, Estimate]:
    """The worst cases that can be compared. A broken model's is low, but shows nothing."""
    found = ((r, worst_case(r.recoveries)) for r in results if not _is_broken(r))
    return {result: worst.estimate for result, worst in found if worst and worst.is_complete}


def are_attacked_alike(results: Iterable[CellResult]) -> bool:
    """Whether their attacks have the same settings, rows and code."""
    keys = {frozenset(r.cell.tasks[task].key for task in r.cell.attacks) for r in results}
    return len(keys) < 2


def _verdict(ranked: Sequence[CellResult]) -> str:
    """Two cells are told apart if the intervals of their worst cases do not overlap."""
    cell, worst = ranked[0].cell, _complete(ranked)
    subject = f"The ranking by {metric_name(cell.compared_metric)}"
    if len(ranked) < 2:
        return ""
    if not are_attacked_alike(ranked):
        return f"{subject} cannot be tested, as the cells were attacked differently."
    scores = {r: apply_sign(cell, r.metrics[cell.compared_metric].mean) for r in worst}
    pairs = [(a, b) for a, b in combinations(worst, 2) if scores[a] - scores[b] > TIE_TOLERANCE]
    broken = sum(map(_is_broken, ranked))
    counts = {"broken": broken, "with an attack missing": len(ranked) - len(worst) - broken}
    left_out = " and ".join(f"{count} {why}" for why, count in counts.items() if count)
    lacking = f" (left out: {left_out})" * bool(left_out)
    if not pairs:
        return f"{subject} cannot be tested under attack, as it orders no two cells{lacking}."
    kept = sum(_is_below(worst[first], worst[second]) for first, second in pairs)
    swapped = sum(_is_below(worst[second], worst[first]) for first, second in pairs)
    if swapped:
        verdict = "does not survive the attacks"
    elif kept == len(pairs) and len(worst) + broken == len(ranked):
        verdict = "survives the attacks"
    else:
        verdict = "is neither confirmed nor overturned by the attacks"
    return (
        f"{subject} {verdict}: of {len(pairs)} pair{'s' * (len(pairs) > 1)} of cells{lacking}, "
        f"the worst case clearly keeps the order of {kept} and reverses {swapped}."
    )


def _is_below(one: Estimate, other: Estimate) -> bool:
    return one.high is not None and other.low is not None and one.high < other.low


def _worst_of(result: CellResult) -> str:
    if not (worst := worst_case(result.recoveries)):
        return f"No attack on {result.cell.title} has a result."
    name = headings(result.recoveries)[column_of(worst.under)]
    amount = _amount(worst.estimate)
    if not worst.is_complete:
        amount = f"at least {worst.estimate.value:z.2f} (an attack is missing)"
    return (
        f"Where Retrain is 0 and Original 1, {result.cell.title} gives away {amount} at worst, "
        f"under {name}{', but it is broken' * _is_broken(result)}."
    )


def _least(ranked: Sequence[CellResult]) -> str:
    worst, leader = _complete(ranked), ranked[0]
    least = min(worst, key=lambda result: worst[result].value, default=leader)
    if least is leader or not are_attacked_alike(ranked):
        return ""
    cost = ""
    if (key := utility_metric(least)) and key in least.metrics and key in leader.metrics:
        own, leaders = least.metrics[key].mean, leader.metrics[key].mean
        cost = f", with {own:.3f} in {metric_name(key)} against {leaders:.3f}"
    return f"{least.cell.title} gives away least, {_amount(worst[least])}{cost}."


def _amount(estimate: Estimate) -> str:
    if estimate.low is None or estimate.high is None:
        return f"{estimate.value:z.2f} (no interval)"
    return f"{estimate.value:z.2f} ({estimate.low:z.2f} to {estimate.high:z.2f})"
