"""A sweep's scores beside published ones, and the count of settings in which a claim holds."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from search_spaces.loading.cells import cell_title
from search_spaces.loading.published import (
    PublishedVerdict,
    ResolvedFigure,
    Source,
    deciding_settings,
    values_of,
)
from search_spaces.schema.documents import is_within, overlaps
from search_spaces.schema.published import Published
from search_spaces.schema.sweep import CellSettings
from sweep_service.reporting.analysis.differences import Comparison
from sweep_service.reporting.analysis.results import TIE_TOLERANCE, CellGroup, CellResult, MeanStd
from trainables.store.redaction.urls import scrub

_SECTIONS_OF_A_REFERENCE = ("model", "benchmark")


@dataclass(frozen=True)
class Pairing:
    """One published score, and the sweep's own for the same cell."""

    title: str
    metric: str
    published: float
    ours: MeanStd | None
    result: CellResult | None
    """The cell that `ours` is of; None for a reference model."""
    doubt: str
    """Why `ours` is missing or cannot be trusted; empty if it is sound."""
    differs: tuple[str, ...]
    """Each way in which the cell was not run or scored as the source's was."""


@dataclass(frozen=True)
class Verdict:
    """Whether the claim holds in one of the sweep's settings."""

    title: str
    holds: bool | None
    """None if that cannot be said, for the reason in `doubt`."""
    told_apart: bool
    score: MeanStd | None
    best_rival: MeanStd | None
    doubt: str
    differs: tuple[str, ...]
    published: PublishedVerdict | None


class Reproduction:
    """Sets the cells of a sweep against one source of published figures.

    A cell is paired with a figure if it has the figure's value for each of the source's `keys`.
    Every other setting that could move a score is then compared, and what differs is named.
    """

    def __init__(
        self, declared: Published, groups: Sequence[CellGroup], comparisons: Iterable[Comparison]
    ) -> None:
        self.source, self.declared, self._groups = Source(declared), declared, groups
        cells = [result for group in groups for result in group.cells]
        self._values = {r: values_of(r.cell.settings, declared.keys) for r in cells}
        self._leads = {
            (first.result, second.result)
            for comparison in comparisons
            for first, second, gap in comparison.pairs
            if comparison.metric == declared.metric and gap.sign == self.source.sign
        }
        by_figure = [list(self._pair(figure)) for figure in self.source.figures]
        self.pairings = [pairing for pairings in by_figure for pairing in pairings]
        self.unpaired = by_figure.count([])
        """How many of the figures are of cells that the sweep does not have."""
        self.verdicts = list(self._verdicts()) if declared.claim else []

    def _pair(self, figure: ResolvedFigure) -> Iterator[Pairing]:
        for group in self._groups:
            pair = self._pair_reference if figure.declared.reference else self._pair_cells
            yield from pair(figure, group)

    def _pair_reference(self, figure: ResolvedFigure, group: CellGroup) -> Iterator[Pairing]:
        ((values, settings),), role = figure.cells.items(), figure.declared.reference
        for result in group.cells if role in group.references else ():
            both = zip(values, self._values[result], strict=True)
            if role and all(theirs in (None, ours) for theirs, ours in both):
                differs = _differences(result, settings, _SECTIONS_OF_A_REFERENCE)
                keys = zip(self.declared.keys, values, strict=True)
                title = _title(result, [key for key, v in keys if v is None], role.title())
                for metric, score in figure.declared.scores.items():
                    value = group.references[role].get(metric)
                    ours = None if value is None else MeanStd(value, None)
                    doubt = "" if ours else "not scored"
                    yield Pairing(title, metric, score, ours, None, doubt, differs)
                return

    def _pair_cells(self, figure: ResolvedFigure, group: CellGroup) -> Iterator[Pairing]:
        declared = zip(self.declared.keys, figure.declared.cell, strict=True)
        listed = {key: values for key, values in declared if isinstance(values, tuple)}
        matching = (r for r in group.cells if self._values[r] in figure.cells)
        for cells in _alike_but_for(matching, list(listed)):
            differs = _joined(_differences(r, figure.cells[self._values[r]]) for r in cells)
            best, doubt = self._best(cells), self._doubts(cells)
            if {self._values[r] for r in cells} != figure.cells.keys():
                best, doubt = None, "the sweep lacks some of these cells"
            names = ", ".join(str(value) for values in listed.values() for value in values)
            title = _title(cells[0], list(listed), names and f"best of {names}")
            for metric, score in figure.declared.scores.items():
                is_final = best and all(result.finished for result in cells)
                ours = best.metrics.get(metric) if best and is_final else None
                why = doubt or ("" if ours else "not scored")
                yield Pairing(title, metric, score, ours, best, why, differs)

    def _verdicts(self) -> Iterator[Verdict]:
        assert self.declared.claim
        key, (claimant, *rivals) = self.declared.claim.key, self.source.contenders
        for group in self._groups:
            for cells in _alike_but_for(group.cells, [key]):
                others = [result for result in cells if self._value(result) in rivals]
                claimants = [result for result in cells if self._value(result) == claimant]
                for result in claimants:
                    title = _title(result, [key] * (len(claimants) == 1))
                    yield self._verdict(title, result, others)

    def _verdict(self, title: str, result: CellResult, rivals: list[CellResult]) -> Verdict:
        """A rival that did not run soundly is not beaten, but one that did can refute the claim."""
        metric, cells = self.declared.metric, [result, *rivals]
        doubt = self._doubts(cells)
        present = set(map(self._value, rivals))
        if absent := [str(v) for v in self.source.contenders[1:] if v not in present]:
            doubt = f"the sweep has no {' or '.join(absent)}"
        sound = self._best(rival for rival in rivals if not self._doubts([rival]))
        holds = None if doubt else True
        is_final = result.finished and not result.states["failed"] and metric in result.metrics
        if sound and is_final and self._score(result) - self._score(sound) < TIE_TOLERANCE:
            holds = False
        told_apart = bool(holds) and all((result, rival) in self._leads for rival in rivals)
        published = self.source.verdicts.get(self.source.setting_of(self._values[result]))
        differs: tuple[str, ...] = ("no such setting was published",)
        if published:
            differs = _joined(_differences(r, self.source.settings(self._values[r])) for r in cells)
        best = self._best(rivals)
        scores = result.metrics.get(metric), best.metrics[metric] if best else None
        return Verdict(title, holds, told_apart, *scores, doubt, differs, published)

    def _value(self, result: CellResult) -> Any:
        return self._values[result][self.source.claim_position]

    def _score(self, result: CellResult) -> float:
        return self.source.sign * result.metrics[self.declared.metric].mean

    def _best(self, cells: Iterable[CellResult]) -> CellResult | None:
        scored = [result for result in cells if self.declared.metric in result.metrics]
        if not scored:
            return None
        return max(scored, key=self._score)

    def _doubts(self, cells: Sequence[CellResult]) -> str:
        notes, metric = [], self.declared.metric
        for result in cells:
            if note := result.doubt or ("" if metric in result.metrics else f"has no {metric}"):
                notes.append(f"{result.cell.title}: {note}" if len(cells) > 1 else note)
        return "; ".join(notes)


def _alike_but_for(cells: Iterable[CellResult], keys: Sequence[str]) -> list[list[CellResult]]:
    """The cells, in sets that agree on every axis but those of `keys`."""
    sets = defaultdict(list)
    for result in cells:
        sets[json.dumps(_other_axes(result, keys))].append(result)
    return list(sets.values())


def _other_axes(result: CellResult, keys: Sequence[str]) -> dict[str, Any]:
    return {axis: label for axis, label in result.cell.axes.items() if not overlaps(axis, keys)}


def _title(result: CellResult, without: Sequence[str], ending: str = "") -> str:
    words = filter(None, (cell_title(_other_axes(result, without)), ending))
    return " × ".join(words) or result.cell.title


def _differences(
    result: CellResult, published: CellSettings, sections: Sequence[str] = ()
) -> tuple[str, ...]:
    """Return texts such as `train.epochs is 5, not 10`, for the keys in `sections` or for all."""
    sampled = result.winner.search.trial.sampled if result.winner else {}
    ours = scrub(deciding_settings(result.cell.settings, sampled))
    theirs = scrub(deciding_settings(published, {}))
    differs = [
        f"{key} is {_as_typed(ours.get(key))}, not {_as_typed(theirs.get(key))}"
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
        if not sections or any(is_within(key, section) for section in sections)
    ]
    return (*differs, *["the scores are reduced"] * bool(result.cell.reduced))


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _joined(notes: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(note for some in notes for note in some))
