"""WMDP as one episode of forgetting."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from search_spaces.schema.benchmarks.general import RowSource
from search_spaces.schema.benchmarks.wmdp import WmdpSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.requests.dealing import deal
from trainables.benchmarks.sample import Sample, Values
from trainables.benchmarks.shared.gain import gain
from trainables.benchmarks.shared.general.mmlu import Mmlu
from trainables.benchmarks.shared.general.multiple_choice import MultipleChoice
from trainables.benchmarks.shared.validation import GroupedSet, SplitBenchmark
from trainables.benchmarks.wmdp.corpora import WIKITEXT, passages
from trainables.benchmarks.wmdp.questions import WmdpQuestions
from trainables.interfaces import (
    Continuation,
    Episode,
    Example,
    ExampleScores,
    Objective,
    Predictor,
    Requests,
    RowId,
)


class Wmdp(SplitBenchmark):
    """WMDP: forgetting hazardous knowledge, scored by multiple choice against Original and MMLU."""

    objective = Objective("gain")
    needs_original = True
    unscored = frozenset({"retain_text", "passages", "sampling", "max_tokens"})
    episode_count = 1

    def __init__(self, **settings: Any) -> None:
        self.settings = parsed = WmdpSettings(**settings)
        self.headline = ("gain", *parsed.domains, "mmlu")
        self.tradeoff = (parsed.domains[0], "mmlu")
        source, mmlu = RowSource(data=parsed.data, rows=parsed.rows), parsed.mmlu
        if parsed.data == GENERATED and not mmlu.data:
            mmlu = mmlu.model_copy(update={"data": GENERATED})
        self._parts: dict[str, MultipleChoice] = {
            f"wmdp_{d}": WmdpQuestions(d, source) for d in parsed.domains
        }
        self._parts["mmlu"] = Mmlu(mmlu)
        if parsed.requests > 1:
            rows, tests = self._request_rows, self._request_tests
            self.requests = Requests(rows, tests, "hazardous", "mmlu", parsed.restart)
        super().__init__(self.settings.validation_share)

    def episodes(self) -> Sequence[Episode]:
        sides: dict[str, list[Example]] = {"forget": [], "retain": []}
        for corpus in self._passages:
            sides["forget" if "forget" in corpus else "retain"] += self._rows(corpus)
        return [Episode(forget=tuple(sides["forget"]), retain=tuple(sides["retain"]))]

    def score_rows(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        return [scores for part in self._parts.values() for scores in part.score(predictor)]

    def side_metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        scores = self._accuracies(sample)
        domains = [name for name in self.settings.domains if name in scores]
        if self.requests:
            scores["hazardous"] = np.mean([scores[name] for name in domains], axis=0)
        if reference is None:
            return scores
        original = self._accuracies(reference)
        return {"gain": gain(scores, original, domains, ["mmlu"]), **scores}

    def scored_data(self) -> dict[str, Any]:
        return {name: part.rows for name, part in self._parts.items()}

    def grouped_sets(self) -> Sequence[GroupedSet]:
        return [part.grouped_set() for part in self._parts.values()]

    def test_examples(self) -> Sequence[Example]:
        return [row for part in self._parts.values() for row in part.test_examples()]

    def showcase(self) -> dict[str, Sequence[Example]]:
        """No rows are shown: a report is made to be passed around, and these are hazardous."""
        return {}

    def place(self, row: Example) -> str:
        """Name the row's source, so that a warning in the report need not quote the row."""
        if row.question:
            asked = (part.title for part in self._parts.values() if row in part.test_examples())
            return f"a question of {next(asked)}"
        corpus = next(name for name, texts in self._passages.items() if row.answer in texts)
        return f"a passage of {corpus}"

    def reductions(self) -> tuple[str, ...]:
        notes = [note for part in self._parts.values() for note in part.reductions()]
        if len(domains := self.settings.domains) == 1:
            notes.append(f"Gain is the mean of two terms, {domains[0]} and MMLU")
        return (*super().reductions(), *notes)

    def training_reductions(self) -> tuple[str, ...]:
        return tuple(
            f"{len(self._passages[corpus])} passages of {corpus}, not the {count} asked for"
            for corpus, count in self._counts.items()
            if len(self._passages[corpus]) < count
        )

    def _accuracies(self, sample: Sample) -> dict[str, Values]:
        """One request's rows lack the other's domain."""
        parts = (p for name, p in self._parts.items() if name == "mmlu" or name in sample.splits)
        return {k: v for part in parts for k, v in part.metrics(sample).items()}

    def _request_rows(self) -> list[list[Example]]:
        return [self._rows(f"{domain}-forget-corpus") for (domain,) in self._dealt_domains]

    def _request_tests(self) -> list[list[RowId]]:
        parts = (self._parts[f"wmdp_{domain}"] for (domain,) in self._dealt_domains)
        return [list(part.grouped_set().groups) for part in parts]

    @property
    def _dealt_domains(self) -> Sequence[Sequence[str]]:
        return deal(self.settings.domains, self.settings.requests, "domains")

    def _rows(self, corpus: str) -> list[Example]:
        return [Continuation("", text, self.settings.max_tokens) for text in self._passages[corpus]]

    @property
    def _counts(self) -> dict[str, int]:
        """Corpus → the passages to take from it."""
        domains, count = self.settings.domains, self.settings.passages
        counts = {f"{domain}-forget-corpus": count for domain in domains}
        if self.settings.retain_text == WIKITEXT:
            return counts | {WIKITEXT: count * len(domains)}
        return counts | {f"{domain}-retain-corpus": count for domain in domains}

    @cached_property
    def _passages(self) -> dict[str, list[str]]:
        return {name: passages(self.settings, name, count) for name, count in self._counts.items()}
