"""Splitting the scored rows into validation rows, which choose a winner, and test rows."""

import hashlib
import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from search_spaces.errors import BadInput
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values
from trainables.interfaces import Example, ExampleScores, MembershipRows, Predictor, RowId


@dataclass(frozen=True)
class GroupedSet:
    """A set of scored rows, which must have some on each side."""

    name: str
    unit: str
    """What a group is, for messages: "author"."""
    groups: Mapping[RowId, str]
    """Each row's group. The rows of a group are on one side, even if they are in several sets."""
    advice: str = "give it more"
    """What to do if it has too few groups."""


def numbered(rows: Iterable[tuple[str, str]]) -> dict[RowId, str]:
    """`GroupedSet.groups` from each row's (split, group), where a split's rows count from 0."""
    seen: Counter[str] = Counter()
    groups = {}
    for split, group in rows:
        groups[split, seen[split]] = group
        seen[split] += 1
    return groups


def split_rows(sets: Sequence[GroupedSet], share: float) -> dict[RowId, bool]:
    """Whether each row is a validation row.

    A set gives `share` of its groups, to the nearest whole one that leaves neither side empty.
    They are taken in the order of their hashes, so no seed or library has a part in it. A group
    that several sets have is placed by the smallest of them, which has the least choice.
    """
    sides: dict[str, bool] = {}
    for rows in sorted(sets, key=lambda rows: len(set(rows.groups.values()))):
        groups = sorted(set(rows.groups.values()), key=_hash)
        wanted = min(max(1, math.floor(share * len(groups) + 0.5)), len(groups) - 1)
        lacking = wanted - sum(sides.get(group, False) for group in groups)
        free = [group for group in groups if group not in sides]
        sides |= {group: i < lacking for i, group in enumerate(free)}
        if len({sides[group] for group in groups}) < 2:
            cause = (
                f"has only one {rows.unit}"
                if len(groups) == 1
                else f"shares each {rows.unit} with other sets, which put them all on one side"
            )
            raise BadInput(
                f"benchmark.validation_share: {rows.name} {cause}, but validation and test need "
                f"one each; {rows.advice}, or unset validation_share"
            )
    return {row: sides[group] for rows in sets for row, group in rows.groups.items()}


class SplitBenchmark(SampledBenchmark):
    """A benchmark that chooses on the rows that it reports, unless it has a `validation_share`.

    A subclass scores rows and writes formulas as if there were no split, and says in `grouped_sets`
    which rows belong together. With a share, each row's scores hold `validation`, true or false, so
    that metrics still need no data. The plain metrics are then those of the test rows, and each of
    `headline` is also given as `validation_NAME`.
    """

    def __init__(self, validation_share: float | None) -> None:
        """Call this once `objective` and `headline` are set."""
        self._share = validation_share
        if validation_share:
            chosen = self.objective.metric
            names = {name: f"validation_{name}" for name in (chosen, *self.headline)}
            self.objective = replace(
                self.objective, metric=names[chosen], validation=True, validation_metrics=names
            )

    @abstractmethod
    def grouped_sets(self) -> Sequence[GroupedSet]:
        """Every row that `score_rows` scores, by set."""

    @abstractmethod
    def score_rows(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        """As `score`, for the rows of both sides."""

    @abstractmethod
    def side_metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        """As `metrics`, for the rows of one side, or all rows if there is no split."""

    @abstractmethod
    def scored_data(self) -> dict[str, Any]:
        """As `test_data`, for the rows of both sides."""

    def score(self, predictor: Predictor, episode: int = 0) -> list[ExampleScores]:
        return self.with_sides(self.score_rows(predictor, episode))

    def with_sides(self, examples: list[ExampleScores]) -> list[ExampleScores]:
        if not self._share:
            return examples
        return [row | {"validation": self._sides[row["split"], row["row"]]} for row in examples]

    def is_validation(self, split: str, row: int) -> bool:
        return bool(self._share) and self._sides[split, row]

    def metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        if not self._share:
            return self.side_metrics(sample, reference)
        test, validation = (
            self.side_metrics(_side(sample, side), reference and _side(reference, side))
            for side in (False, True)
        )
        names = self.objective.validation_metrics
        return test | {names[key]: validation[key] for key in names if key in validation}

    def test_data(self) -> dict[str, Any]:
        data = self.scored_data()
        if not self._share:
            return data
        return data | {"validation": sorted(row for row, side in self._sides.items() if side)}

    def reductions(self) -> tuple[str, ...]:
        if not self._share:
            return ()
        total, aside = len(self._sides), sum(self._sides.values())
        return (f"test rows only: {total - aside:,} of {total:,}, the rest being for validation",)

    def attacked_rows(
        self, sets: Mapping[str, Mapping[int, Example]], reductions: Iterable[str] = ()
    ) -> MembershipRows:
        """The test side of two splits: that of the forget rows, and then the holdout's."""
        forget, holdout = (
            {n: row for n, row in rows.items() if not self.is_validation(split, n)}
            for split, rows in sets.items()
        )
        halved = ["test rows only"] * bool(self._share)
        return MembershipRows(forget, holdout, (*halved, *reductions))

    @cached_property
    def _sides(self) -> dict[RowId, bool]:
        assert self._share
        sets, tests = self.grouped_sets(), self.requests.tests() if self.requests else ()
        return split_rows([*_request_sets(sets, tests), *sets], self._share)


def _request_sets(
    sets: Sequence[GroupedSet], tests: Sequence[Collection[RowId]]
) -> Iterator[GroupedSet]:
    """Each request's part of each set, since a request's metrics need rows on both sides."""
    for number, row_ids in enumerate(map(set, tests), 1):
        for rows in sets:
            groups = {row: group for row, group in rows.groups.items() if row in row_ids}
            if 0 < len(groups) < len(rows.groups):
                name, advice = f"request {number} of {rows.name}", "make the requests larger"
                yield GroupedSet(name, rows.unit, groups, advice)


def _side(sample: Sample, is_validation: bool) -> Sample:
    side = copy(sample)
    side.splits = {
        split: kept
        for split, rows in sample.splits.items()
        if (kept := [row for row in rows if row["validation"] == is_validation])
    }
    return side


def _hash(group: str) -> bytes:
    return hashlib.sha256(group.encode(errors="surrogatepass")).digest()
