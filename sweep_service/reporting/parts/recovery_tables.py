"""The entries and notes of the tables of recovery, wherever they are shown."""

from collections.abc import Iterable, Mapping, Sequence

from sweep_service.reporting.analysis.recovery import WORST, column_of, headings, weak_attacks_note
from sweep_service.reporting.parts.tables import (
    ABSENT,
    SIGNIFICANT,
    Missing,
    Table,
    format_estimate,
    format_number,
)
from sweep_service.scheduling.robustness.recovery import (
    NO_GAP,
    NO_RETRAIN,
    NOT_MEASURED,
    AttackScore,
    Recovery,
    worst_case,
)

SCALE_NOTE = (
    "Recovery is what an attack gets from a model, on the scale where it gets 0 from Retrain and 1 "
    "from Original. Lower is better, down to 0, but a broken model gives nothing away either."
)
_NO_SCALE = {
    NO_GAP: "Original is not clearly above Retrain",
    NO_RETRAIN: "there are no weights of Retrain to attack",
    NOT_MEASURED: "the task gave no such score",
}


def recovery_entry(recovery: Recovery | None) -> str:
    if recovery is None:
        return ABSENT
    if estimate := recovery.estimate:
        return format_estimate(estimate.value, estimate.low, estimate.high)
    return Missing(recovery.no_scale or recovery.missing)


def worst_entry(recoveries: Sequence[Recovery]) -> str:
    if not (worst := worst_case(recoveries)):
        return Missing(next((each.missing for each in recoveries if each.missing), ABSENT))
    if not worst.is_complete:
        return Missing(f"≥ {worst.estimate.value:z.2f}")
    return format_estimate(worst.estimate.value, worst.estimate.low, worst.estimate.high)


def score_entry(score: AttackScore | tuple[AttackScore, ...] | str) -> str:
    """An attack's own metric, as a mean if there are several seeds."""
    if isinstance(score, str):
        return ABSENT if score == NO_RETRAIN else Missing(score)
    seeds = score if isinstance(score, tuple) else (score,)
    return format_number(sum(seed.value for seed in seeds) / len(seeds), SIGNIFICANT)


def recovery_notes(models: Iterable[Sequence[Recovery]]) -> list[str]:
    """What the intervals cover, why entries are absent, and which attacks did nothing."""
    recoveries = [each for model in models for each in model]
    names, notes = headings(recoveries), []
    covered = {
        (bool(each.seeds[0].rows), len(each.seeds) > 1)
        for each in recoveries
        if each.estimate and not isinstance(each.seeds, str)
    }
    if any(map(any, covered)):
        rows, seeds = zip(*covered, strict=True)
        sources = [
            name + ("" if all(has) else f" (where there are {needs})")
            for name, needs, has in (("rows", "any", rows), ("seeds", "several", seeds))
            if any(has)
        ]
        notes.append(
            f"In brackets, a 95% interval over {' and '.join(sources)}. It leaves out the noise of "
            f"training Original and Retrain{'' if any(seeds) else ', and the model itself'}."
        )
    if any(each.missing for each in recoveries) and covered and len(names) > 1:
        notes.append("≥: an attack is missing, and may have been worse.")
    for reason, text in _NO_SCALE.items():
        columns = (names[column_of(each)] for each in recoveries if each.no_scale == reason)
        if listed := ", ".join(dict.fromkeys(columns)):
            notes.append(f"No recovery where {text}: {listed}.")
    return [*notes, *filter(None, [weak_attacks_note(recoveries)])]


def attacks_table(models: Mapping[str, Sequence[Recovery]]) -> Table:
    """A row for each attack, for a few models that met the same attacks, the first in detail."""
    first = next(iter(models.values()))
    names = headings(first)
    rows = [
        [
            names[column_of(same[0])],
            *map(recovery_entry, same),
            *map(score_entry, (same[0].seeds, same[0].original, same[0].retrain)),
        ]
        for same in zip(*models.values(), strict=True)
    ]
    if len(first) > 1 and any(map(worst_case, models.values())):
        rows.append([WORST, *map(worst_entry, models.values()), *[ABSENT] * 3])
    header = ["Attack", *models, "Score", "Original's", "Retrain's"]
    note = " ".join([SCALE_NOTE, *recovery_notes(models.values())])
    return Table(header, rows, f"{note} The scores are in each attack's own metric.")
