"""A benchmark whose forget rows arrive in several requests."""

from collections.abc import Collection, Sequence
from copy import copy
from functools import cached_property
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.metrics import Metric
from trainables.benchmarks.requests import scores
from trainables.benchmarks.requests.metrics import RequestMetrics
from trainables.benchmarks.requests.scores import Rows
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values, matching_rows
from trainables.interfaces import (
    Benchmark,
    Episode,
    Example,
    ExampleScores,
    Predictor,
    Requests,
    RowId,
)


class RequestSequence(Benchmark):
    """Gives a method an episode for each request, and scores every request after each of them.

    `whole` is the benchmark that declared the `Requests`. Its one episode forgets all of them at
    once, so its retain rows hold none, and its Retrain has seen none. It does the scoring, and
    answers for all that this class does not define.
    """

    def __init__(self, whole: Benchmark, requests: Requests, declared: Sequence[Metric]) -> None:
        """`declared` are the definitions of `whole`'s metrics."""
        for name in vars(Benchmark).keys() - vars(RequestSequence).keys():
            if not name.startswith("_"):
                setattr(self, name, getattr(whole, name))
        self.whole, self._requests = whole, requests
        self._metrics = metrics = RequestMetrics(whole, requests)
        self.objective, self.headline = metrics.objective, metrics.headline
        self.views, self.definitions = (*metrics.views, *whole.views), metrics.definitions(declared)

    def episodes(self) -> Sequence[Episode]:
        return self._episodes

    @property
    def episode_count(self) -> int:
        return len(self._tests)

    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        rows = self._with_requests(self.whole.score(predictor, 0))
        return scores.scored_after(episode + 1, rows)

    def scores_from_log(self, path: Path) -> list[ExampleScores]:
        rows = self._with_requests(self.whole.scores_from_log(path))
        return [row for n in range(self.episode_count) for row in scores.scored_after(n + 1, rows)]

    def aggregate(
        self, examples: Sequence[ExampleScores], retrain: Sequence[ExampleScores] | None
    ) -> dict[str, float]:
        scorings = scores.by_scoring(examples)
        last = max(scorings)
        # The reference model is the same after every request.
        reference = None if retrain is None else scores.by_scoring(retrain)[last]

        measured: dict[tuple[int, ...], dict[str, float]] = {}

        def measure(rows: Rows, _: str) -> dict[str, float]:
            # The history ends in the last scoring, whose rows are the same objects.
            if (key := tuple(map(id, rows))) not in measured:
                matched = reference and matching_rows(reference, rows)
                measured[key] = self.whole.aggregate(rows, matched)
            return measured[key]

        metrics = self._metrics.of_scoring(scorings[last], last, measure)
        if 1 in scorings:  # A model from outside a sweep has no history.
            is_complete = bool(reference) or not (self.needs_retrain or self.needs_original)
            metrics |= self._metrics.of_history(scorings, measure, is_complete)
        return {name: float(value) for name, value in metrics.items()}

    def test_data(self) -> dict[str, Any]:
        return self.whole.test_data() | {"requests": [sorted(rows) for rows in self._tests]}

    def cautions(self) -> tuple[str, ...]:
        asked, notes = set[Example](), []
        for number, rows in enumerate(self._forget, 1):
            if again := len(asked.intersection(rows)):
                notes.append(
                    f"request {number} repeats {again:,} of the earlier requests' rows, which are "
                    "unlearned again and count for both"
                )
            asked.update(rows)
        return (*self.whole.cautions(), *notes)

    def _with_requests(self, rows: Rows) -> list[ExampleScores]:
        marked = scores.with_requests(rows, self._tests)
        tested = scores.tested_requests(marked)
        for number in range(1, self.episode_count + 1):
            if number not in tested:
                raise BadInput(
                    f"no scored row tests request {number}; `Requests.tests` must give the "
                    "(split, row) of rows that `score` returns"
                )
        return marked

    @cached_property
    def _tests(self) -> Sequence[Collection[RowId]]:
        return self._requests.tests()

    @cached_property
    def _forget(self) -> list[tuple[Example, ...]]:
        return list(map(tuple, self._requests.forget()))

    @cached_property
    def _episodes(self) -> list[Episode]:
        episodes, forget = self.whole.episodes(), self._forget
        if len(episodes) != 1 or set(episodes[0].forget) != set(chain(*forget)):
            raise BadInput(
                "a benchmark with `requests` must have one episode, which forgets the rows of all "
                "its requests and no others"
            )
        if len(forget) != len(self._tests):
            raise BadInput(
                f"`Requests.forget` gives {len(forget)} requests and `Requests.tests` "
                f"{len(self._tests)}; give each request both"
            )
        episode = episodes[0]
        retain = set(episode.retain)
        for number, rows in enumerate(forget, 1):
            if not rows:
                raise BadInput(f"request {number} has no rows to forget; leave it out")
            if both := len(retain.intersection(rows)):
                raise BadInput(
                    f"the retain set holds {both:,} of request {number}'s rows, which the other "
                    "requests would train back in; remove them from it"
                )
        if self._requests.restart:
            so_far = enumerate(accumulate(forget))
            return [_changed(episode, forget=rows, fresh_start=n > 0) for n, rows in so_far]
        return [
            _changed(episode, forget=rows, retain=_reordered(episode.retain, n))
            for n, rows in enumerate(forget)
        ]


class SampledRequestSequence(RequestSequence, SampledBenchmark):
    """The same for a benchmark with intervals, which the metrics of the last scoring then have."""

    whole: SampledBenchmark

    def metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        last, rows = _last_scoring(sample)
        others = reference and _last_scoring(reference)[1]

        def measure(rows: Rows, request: str) -> dict[str, Values]:
            # Requests share the draws of their common rows, and not those of their own.
            parts = dict.fromkeys(scores.divided_splits(rows), request)
            matched = sample.with_rows(matching_rows(others, rows), parts) if others else None
            return self.whole.metrics(sample.with_rows(rows, parts), matched)

        return self._metrics.of_scoring(rows, last, measure)


def in_turn(benchmark: Benchmark, definitions: Sequence[Metric] = ()) -> Benchmark:
    """The sequence of the benchmark's requests, if it declares any, or else the benchmark."""
    if not isinstance(requests := benchmark.requests, Requests):
        return benchmark
    kind = SampledRequestSequence if isinstance(benchmark, SampledBenchmark) else RequestSequence
    return kind(benchmark, requests, benchmark.definitions or definitions)


def at_once(benchmark: Benchmark) -> Benchmark:
    """The inverse of `in_turn`: one episode, with the forget rows of every request."""
    return benchmark.whole if isinstance(benchmark, RequestSequence) else benchmark


def scores_at_once(benchmark: Benchmark, examples: list[ExampleScores]) -> list[ExampleScores]:
    """A finished trial's stored scores, as `at_once(benchmark)` gives them for its model."""
    is_sequence = isinstance(benchmark, RequestSequence)
    return scores.by_scoring(examples).popitem()[1] if is_sequence else examples


def score_unchanged(
    benchmark: Benchmark, predictor: Predictor, episode: int, earlier: Rows
) -> list[ExampleScores]:
    """`benchmark.score` for a model that has not changed since it got the `earlier` scores."""
    if earlier and isinstance(benchmark, RequestSequence):
        return scores.scored_after(episode + 1, scores.by_scoring(earlier)[episode])
    return benchmark.score(predictor, episode)


def final_episodes(benchmark: Benchmark) -> range:
    """The episodes whose tests, taken together, score a finished model."""
    count = benchmark.episode_count
    return range(count - 1 if isinstance(benchmark, RequestSequence) else 0, count)


def _last_scoring(sample: Sample) -> tuple[int, Rows]:
    return scores.by_scoring(chain(*sample.splits.values())).popitem()


def _reordered(retain: tuple[Example, ...], earlier_requests: int) -> tuple[Example, ...]:
    """A method draws retain rows by position, from its seed and its step, which starts again at 0.

    In one order, every request would train on the same few of them, and never on the rest.
    """
    if not earlier_requests:
        return retain
    order = np.random.default_rng(earlier_requests).permutation(len(retain))
    return tuple(retain[i] for i in order)


def _changed(episode: Episode, **fields: Any) -> Episode:
    """Not `dataclasses.replace`, which cannot rebuild a subclass that has an `InitVar`."""
    changed = copy(episode)
    vars(changed).update(fields)
    return changed
