"""The section that sets the sweep's scores beside the figures in `report.published`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from search_spaces.loading.published import PublishedVerdict
from sweep_service.reporting.analysis.published import Pairing, Reproduction
from sweep_service.reporting.parts import tables
from sweep_service.reporting.parts.tables import ABSENT, Table, format_mean_std, format_number
from sweep_service.reporting.sections.base import GroupContext

_DIFFERS = "Not as published"
_SPEC = ".4f"
_MAX_DIFFERENCES = 3


def reproductions(groups: Sequence[GroupContext]) -> list[Reproduction]:
    comparisons = [comparison for context in groups for comparison in context.comparisons]
    sources = groups[0].results.manifest.report.published if groups else ()
    return [Reproduction(each, [c.group for c in groups], comparisons) for each in sources]


def published_parts(groups: Sequence[GroupContext]) -> Iterator[Table | str]:
    for number, found in enumerate(reproductions(groups), 1):
        suffix = f"_{number}" if number > 1 else ""
        yield summary(found)
        if found.declared.claim:
            yield _claim_table(found, f"claim{suffix}")
        yield _figures_table(found, f"published{suffix}")


def summary(found: Reproduction) -> str:
    """The two counts of the claim, and whether the sweep ran what the source did."""
    source, sentences = found.declared.source, []
    if found.declared.claim:
        count = _counts(found)
        ours, theirs = count["ours"], count["published"]
        text = f"{_claim(found)} in {ours['holds']} of {ours['settings']} settings here, and is "
        text += f"told apart from every rival in {ours['told_apart']} of those"
        sentences.append(
            text + f"; {ours['undecided']} cannot be decided" * bool(ours["undecided"])
        )
        text = f"In {source}, it does in {theirs['holds']} of {theirs['settings']}"
        if stated := theirs["stated"]:
            text += f": {theirs['holds'] - stated} by its figures, and {stated} on its word alone"
        sentences.append(text)
        if differing := sum(bool(verdict.differs) for verdict in found.verdicts):
            sentences.append(
                f"The counts cannot be compared: {differing} of the {ours['settings']} settings "
                "here are not as published"
            )
        elif ours["settings"] != theirs["settings"]:
            shared = sum(bool(v.published and v.published.holds) for v in found.verdicts)
            sentences.append(f"Of the {ours['settings']} that this sweep has, it does in {shared}")
    if not found.pairings:
        sentences.append(f"No cell of this sweep is one that {source} gives a figure for")
    elif differing := sum(bool(pairing.differs) for pairing in found.pairings):
        sentences.append(
            f"{differing} of the {len(found.pairings)} scores beside those of {source} come from "
            "other settings than it ran"
        )
    return " ".join(f"{sentence}." for sentence in sentences)


def published_entry(found: Reproduction) -> dict[str, Any]:
    """The entry of one source in `report.json`."""
    figures = [
        {"cell": pairing.title, "metric": pairing.metric, "published": pairing.published}
        | {"ours": pairing.ours and asdict(pairing.ours)}
        | {"doubt": pairing.doubt, "differs": list(pairing.differs)}
        for pairing in found.pairings
    ]
    entry = {"source": found.declared.source, "summary": summary(found), "figures": figures}
    if not found.declared.claim:
        return entry
    settings = [asdict(verdict) | {"differs": list(verdict.differs)} for verdict in found.verdicts]
    return entry | {"claim": _counts(found) | {"settings": settings}}


def _counts(found: Reproduction) -> dict[str, Any]:
    ours, theirs = found.verdicts, found.source.verdicts.values()
    return {
        "ours": {
            "settings": len(ours),
            "holds": sum(verdict.holds is True for verdict in ours),
            "told_apart": sum(verdict.told_apart for verdict in ours),
            "undecided": sum(verdict.holds is None for verdict in ours),
        },
        "published": {
            "settings": len(theirs),
            "holds": sum(bool(verdict.holds) for verdict in theirs),
            "stated": sum(verdict.is_stated for verdict in theirs),
        },
    }


def _claim(found: Reproduction) -> str:
    claimant, *rivals = map(str, found.source.contenders)
    return f"On {found.declared.metric}, {claimant} beats {' and '.join(rivals)}"


def _claim_table(found: Reproduction, name: str) -> Table:
    claimant, words = str(found.source.contenders[0]), {True: "yes", False: "no", None: "undecided"}
    header = ["Setting", claimant, "Best rival", "Holds", "Told apart"]
    header += [f"Published {claimant}", "Published rival", "Holds there", "Doubt", _DIFFERS]
    rows = []
    for verdict in found.verdicts:
        row = [verdict.title, format_mean_std(verdict.score, _SPEC)]
        row += [format_mean_std(verdict.best_rival, _SPEC), words[verdict.holds]]
        row += [words[verdict.told_apart] if verdict.holds else ABSENT]
        theirs = verdict.published or PublishedVerdict()
        row += [format_number(theirs.score, _SPEC), format_number(theirs.best_rival, _SPEC)]
        row += ["stated" if theirs.is_stated else words[theirs.holds] if verdict.published else ""]
        rows.append([*row, verdict.doubt, _first_few(verdict.differs)])
    note = (
        "The claim holds where the mean over seeds is better than every rival's. A rival that is "
        "unfinished, collapsed, lost a seed or a trial, or is no better than Original is not "
        "counted as beaten. Told apart: from every rival, as in that group's table of differences. "
        f"Published figures: {found.declared.source}."
    )
    if any(verdict.published and verdict.published.is_stated for verdict in found.verdicts):
        note += " Stated: the source says so, and the sweep file lacks the figures."
    return _without_empty_columns(Table(header, rows, note, name, f"Claim: {_claim(found)}"))


def _figures_table(found: Reproduction, name: str) -> Table:
    def row(pairing: Pairing) -> list[str]:
        ours, result = pairing.ours, pairing.result if pairing.ours else None
        gap = ours.mean - pairing.published if ours and not pairing.differs else None
        scores = [format_number(pairing.published, _spec(pairing.published))]
        scores.append(format_mean_std(ours, _spec(ours.mean if ours else 0)))
        gap_spec = "+" + _spec(max(abs(ours.mean), abs(pairing.published)) if ours else 0)
        run = [tables.format_lr(result.lr), tables.format_count(len(result.runs))] if result else []
        numbers = [*scores, format_number(gap, gap_spec), *(run or [ABSENT] * 2)]
        return [pairing.title, pairing.metric, *numbers, pairing.doubt, _first_few(pairing.differs)]

    header = ["Cell", "Metric", "Published", "Ours", "Ours minus published", "Rate", "Seeds"]
    note = (
        f"Published figures: {found.declared.source}. Ours: the winner's mean ± sample standard "
        "deviation over seeds. No difference is given for a cell that was not run as published."
    )
    if found.unpaired:
        note += f" {found.unpaired} more figures are of cells that this sweep does not have."
    rows, title = list(map(row, found.pairings)), "Published scores beside ours"
    return _without_empty_columns(Table([*header, "Doubt", _DIFFERS], rows, note, name, title, 2))


def _spec(value: float) -> str:
    """Fixed decimals would show p-values of 1e-21 and 1e-239 alike."""
    return ".2e" if 0 < abs(value) < 1e-3 else _SPEC


def _first_few(differences: Sequence[str]) -> str:
    more = len(differences) - _MAX_DIFFERENCES
    return "; ".join(
        [*differences[:_MAX_DIFFERENCES], *[f"{more} more in report.json"] * (more > 0)]
    )


def _without_empty_columns(table: Table) -> Table:
    kept = [i for i in range(len(table.header)) if any(row[i] for row in table.rows)]
    header, *rows = ([row[i] or ABSENT for i in kept] for row in (table.header, *table.rows))
    return Table(header, rows, table.note, table.name, table.title, table.labels)
