"""The cells that a source of published figures ran, and how a sweep's cell differs from one."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from search_spaces.errors import BadInput, BadSetting
from search_spaces.loading.rules import apply_rules, check_keys
from search_spaces.schema.documents import COMPONENTS, dotted_items, validate, with_values
from search_spaces.schema.published import Published, PublishedFigure
from search_spaces.schema.sweep import CellSettings, TrialSettings
from search_spaces.schema.train import Hardware

# A cell's values of `Published.keys`, spelled as validated settings spell them.
Values = tuple[Any, ...]

_MAX_CELLS = 1_000
_CHOICE_OF_WINNER = ("maximize", "minimize", "keep", "epoch")
_SPEED_ONLY = {f"train.{name}" for name in (*Hardware.model_fields, "score_every")}


def values_of(settings: TrialSettings, keys: Sequence[str]) -> Values:
    """The value of each dotted key. That of a method, optimizer or benchmark is its name."""
    flat = dict(dotted_items(settings.model_dump()))
    return tuple(flat.get(f"{key}.name" if key in COMPONENTS else key) for key in keys)


def deciding_settings(cell: CellSettings, sampled: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted key, what trains and scores a cell and picks its winner, but for rate and seed."""
    flat = dict(dotted_items(cell.model_dump(mode="json", include=set(TrialSettings.model_fields))))
    flat |= {f"search.{name}": getattr(cell.search, name) for name in _CHOICE_OF_WINNER}
    return {key: value for key, value in (flat | dict(sampled)).items() if key not in _SPEED_ONLY}


@dataclass(frozen=True)
class ResolvedFigure:
    """A published figure with the full settings of its cell, or of all that it is the best of."""

    declared: PublishedFigure
    cells: dict[Values, CellSettings]


@dataclass(frozen=True)
class PublishedVerdict:
    """Whether the claim holds in one of the source's settings; None if that is unknown."""

    holds: bool | None = None
    score: float | None = None
    best_rival: float | None = None
    is_stated: bool = False
    """Whether it rests on the source's word, not on figures."""


class Source:
    """One entry of `report.published`, with its cells built as a sweep builds its own."""

    def __init__(self, declared: Published) -> None:
        self.declared, self.keys = declared, declared.keys
        self.sign = 1 if declared.better == "higher" else -1
        self._built: dict[Values, CellSettings] = {}

    def settings(self, values: Values) -> CellSettings:
        """The settings that the source ran for these values. A null leaves its key as it is."""
        if values not in self._built:
            if len(self._built) == _MAX_CELLS:
                raise BadInput(f"it has over {_MAX_CELLS:,} cells; keep those that you compare")
            point = {k: v for k, v in zip(self.keys, values, strict=True) if v is not None}
            document = with_values({}, self.declared.settings)
            document = apply_rules(self.declared.per_cell, document, point, {}, {})
            self._built[values] = validate(CellSettings, document)
        return self._built[values]

    def spelled(self, values: Values) -> Values:
        """The values as a cell's settings hold them: `grad_diff` for `GradDiff`."""
        spelled = values_of(self.settings(values), self.keys)
        for key, typed, value in zip(self.keys, values, spelled, strict=True):
            if typed is not None and not isinstance(value, bool | int | float | str):
                raise BadInput(f"keys: {key} is not one value; name a key such as model.original")
        return tuple(None if typed is None else v for typed, v in zip(values, spelled, strict=True))

    @cached_property
    def figures(self) -> list[ResolvedFigure]:
        figures = []
        for figure in self.declared.figures:
            choices = (value if isinstance(value, tuple) else (value,) for value in figure.cell)
            cells = {self.spelled(v): self.settings(v) for v in itertools.product(*choices)}
            figures.append(ResolvedFigure(figure, cells))
        return figures

    @property
    def claim_position(self) -> int:
        """The place of the claim's key among `keys`."""
        assert self.declared.claim
        return self.keys.index(self.declared.claim.key)

    def setting_of(self, values: Values) -> Values:
        """A cell's values without that of the claim's key."""
        return values[: self.claim_position] + values[self.claim_position + 1 :]

    def cell_in(self, setting: Values, value: Any) -> Values:
        """The inverse of `setting_of`."""
        return (*setting[: self.claim_position], value, *setting[self.claim_position :])

    @cached_property
    def contenders(self) -> list[Any]:
        """The claim's value, and then its rivals."""
        claim = self.declared.claim
        cells = (
            v for figure in self.figures if not figure.declared.reference for v in figure.cells
        )
        if not claim or (example := next(cells, None)) is None:
            return []
        setting, values = self.setting_of(example), (claim.value, *claim.beats)
        return [self.spelled(self.cell_in(setting, v))[self.claim_position] for v in values]

    @cached_property
    def verdicts(self) -> dict[Values, PublishedVerdict]:
        """Each setting in which the source's figures, or its word, decide the claim."""
        if not (claim := self.declared.claim):
            return {}
        if len(set(self.contenders)) <= len(claim.beats):
            raise BadInput("claim: it needs the figure of a cell, and `beats` no repeated value")
        claimant, metric = self.contenders[0], self.declared.metric
        scores: dict[Values, dict[frozenset[Any], float]] = {}
        for figure in self.figures:
            settings = set(map(self.setting_of, figure.cells))
            is_of_one_setting = len(settings) == 1 and not figure.declared.reference
            if is_of_one_setting and metric in figure.declared.scores:
                values = frozenset(cell[self.claim_position] for cell in figure.cells)
                scores.setdefault(settings.pop(), {})[values] = figure.declared.scores[metric]
        verdicts = {setting: self._verdict(known) for setting, known in scores.items()}
        for typed in claim.stated:
            setting = self.setting_of(self.spelled(self.cell_in(typed, claimant)))
            found = verdicts.get(setting, PublishedVerdict())
            if found.holds is not None:
                raise BadInput(f"claim.stated: {list(typed)} is decided already; remove it")
            verdicts[setting] = PublishedVerdict(True, found.score, is_stated=True)
        return {setting: v for setting, v in verdicts.items() if v.holds is not None}

    def _verdict(self, scores: dict[frozenset[Any], float]) -> PublishedVerdict:
        """One rival that scores as well refutes the claim. To hold, it needs all their scores."""
        claimant, *rivals = self.contenders
        score = scores.get(frozenset([claimant]))
        known = {values: each for values, each in scores.items() if values <= set(rivals)}
        if score is None or not known:
            return PublishedVerdict(score=score)
        best = max(known.values(), key=lambda each: self.sign * each)
        if self.sign * best >= self.sign * score:
            return PublishedVerdict(False, score, best)
        has_all = frozenset().union(*known) == set(rivals)
        return PublishedVerdict(True, score, best) if has_all else PublishedVerdict(score=score)

    def check(self) -> None:
        """Build every cell, and refuse a figure that is given twice."""
        seen = set()
        for figure in self.figures:
            if (name := (frozenset(figure.cells), figure.declared.reference)) in seen:
                raise BadInput(f"figures: {list(figure.declared.cell)} is given twice; merge them")
            seen.add(name)
        _ = self.verdicts
        check_keys(self.declared.per_cell, self._built.values(), ())


def check_published(sources: Sequence[Published]) -> None:
    for declared in sources:
        try:
            Source(declared).check()
        except BadInput as error:
            message = f"report.published, for {declared.source}: {error}"
            raise BadSetting(message, "report.published") from None
