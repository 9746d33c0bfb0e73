"""A long-context benchmark through memory: each document is an episode, from a fresh start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.long_context import StreamedContextSettings
from trainables.benchmarks.long_context.babilong import training_examples
from trainables.benchmarks.long_context.factory import open_suite
from trainables.benchmarks.long_context.suite import Query, pooled_score, token_count
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values
from trainables.benchmarks.shared.open_book import context_data, with_context
from trainables.data.chunks import split_into_chunks
from trainables.interfaces import Episode, Example, ExampleScores, Objective, Predictor, Question
from trainables.store.records import Role, View

if TYPE_CHECKING:
    from trainables.modeling.chat.encoder import ChatEncoder


@dataclass(frozen=True)
class _Stream:
    episode: Episode
    queries: tuple[Query, ...]
    places: list[tuple[str, int]]
    """Each query's split and row."""


class StreamedContext(SampledBenchmark):
    """A long-context suite whose documents are learned, not read in the prompt.

    Each document is an episode of chunks, from a fresh start. Its questions are then asked without
    it or, with an open book, after its newest chunks. Original, untrained, is the control.
    """

    unscored = frozenset({"chunk_tokens", "finetune"})

    def __init__(self, **settings: Any) -> None:
        self.settings = StreamedContextSettings(**settings)
        self._suite = open_suite(self.settings.suite, self.settings)
        metric = self._suite.metric
        chosen = f"validation_{metric}"
        self.objective = Objective(
            chosen, self._suite.mode, validation=True, validation_metrics={metric: chosen}
        )
        self.headline = (metric,)
        title = f"{self.settings.suite}, streamed, by length"
        self.views = (View(kind="curve", prefix="by_length", title=title, x="tokens", y=metric),)

    def episodes(self) -> Sequence[Episode]:
        return [stream.episode for stream in self._streams]

    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        predictor = with_context(predictor, self.settings, self.episodes, episode)
        stream = self._streams[episode]
        scores = self._suite.score_queries(predictor, stream.queries, self._chat)
        return [
            {"split": split, "row": row} | row_scores
            for (split, row), row_scores in zip(stream.places, scores, strict=True)
        ]

    def metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        metrics = {}
        for part, name in (("validation/", self.objective.metric), ("test/", self._suite.metric)):
            if splits := sorted(split for split in sample.splits if split.startswith(part)):
                metrics[name] = pooled_score(sample, splits)
        for length in self.settings.lengths:
            if f"test/{length}" in sample.splits:
                metrics[f"by_length/{length}"] = pooled_score(sample, [f"test/{length}"])
        return metrics

    def test_data(self) -> dict[str, Any]:
        questions = [(stream.queries, stream.places) for stream in self._streams]
        return {"questions": questions} | context_data(self.settings, self.episodes)

    def test_examples(self) -> Sequence[Example]:
        queries = (query for stream in self._streams for query in stream.queries)
        return [Example(query.prompt.question, query.answer) for query in queries]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        if self._suite.metric == "perplexity":
            return ()
        queries = (query for stream in self._streams for query in stream.queries)
        return [(query.prompt, self._suite.new_tokens) for query in queries]

    def reference_rows(self, role: Role) -> tuple[Example, ...]:
        if (suite := self.settings.suite) != "babilong":
            raise BadInput(f"{suite} has no rows to fine-tune model.base on; set model.original")
        return self._finetuning_rows

    def reductions(self) -> tuple[str, ...]:
        return tuple(self._suite.reductions())

    def cautions(self) -> tuple[str, ...]:
        count, limit = self._suite.count_too_long(self._chat), self.settings.lengths[-1]
        note = f"{count} questions are left out, as their documents are over {limit} tokens"
        return (note,) if count else ()

    @cached_property
    def _chat(self) -> "ChatEncoder":
        # These import torch, which the report does without.
        from trainables.modeling.chat.encoder import ChatEncoder
        from trainables.modeling.loading.adapters import locate_tokenizer
        from trainables.modeling.loading.pretrained import load_tokenizer

        assert self.settings.tokenizer
        source = locate_tokenizer(self.settings.tokenizer)
        return ChatEncoder(load_tokenizer(source), self.settings.template)

    @cached_property
    def _finetuning_rows(self) -> tuple[Example, ...]:
        return tuple(training_examples(self.settings, self._chat))

    @cached_property
    def _streams(self) -> list[_Stream]:
        streams = [stream for length in self.settings.lengths for stream in self._of_length(length)]
        # Those with validation rows go first, so that every scoring has the objective.
        streams.sort(key=lambda stream: not _has_validation_rows(stream))
        if not (streams and _has_validation_rows(streams[0])):
            raise BadInput(
                f"benchmark.lengths: no length has two questions of {self.settings.suite}, one to "
                "choose the rate on and one to report; raise benchmark.rows or add a longer length"
            )
        return streams

    def _of_length(self, length: int) -> list[_Stream]:
        # A filler that is shorter than the document repeats.
        size, streams, row = lru_cache(2**16)(partial(token_count, self._chat)), [], 0
        chunks = [
            (split_into_chunks(document.text, size, self.settings.chunk_tokens), document.queries)
            for document in self._suite.documents(length, self._chat)
        ]
        total = sum(len(queries) for _, queries in chunks)
        validation = min(math.ceil(round(self.settings.validation_share * total, 6)), total - 1)
        for learn, queries in chunks:
            rows = range(row, row := row + len(queries))
            places = [(f"{'validation' if i < validation else 'test'}/{length}", i) for i in rows]
            streams.append(_Stream(Episode(learn=learn, fresh_start=True), queries, places))
        return streams


def _has_validation_rows(stream: _Stream) -> bool:
    return stream.places[0][0].startswith("validation")
