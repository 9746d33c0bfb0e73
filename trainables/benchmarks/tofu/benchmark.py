"""TOFU as one episode of forgetting."""

from collections.abc import Mapping, Sequence, Sized
from functools import cached_property
from typing import Any

from search_spaces import benchmarks
from search_spaces.errors import BadInput
from search_spaces.settings import GENERATED
from trainables.benchmarks.rouge import rouge_l_recall
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values
from trainables.benchmarks.tofu import aggregates, row_scores
from trainables.benchmarks.tofu.rows import (
    AnyRow,
    ParaphrasedRow,
    PerturbedRow,
    Row,
    published_rows,
    read_split,
)
from trainables.interfaces import (
    BarePrompt,
    Episode,
    Example,
    ExampleScores,
    Objective,
    Predictor,
    Question,
    Transcript,
)
from trainables.modeling.sources import locate
from trainables.store.records import Source

_FULL = benchmarks.Tofu()


class Tofu(SampledBenchmark):
    objective = Objective("agg")
    headline = ("agg", "mem", "priv", "util")
    tradeoff = ("mem", "util")
    needs_retrain = True

    def __init__(self, **settings: Any) -> None:
        self.settings = benchmarks.Tofu(**settings)
        self._forget = f"{self.settings.split}_perturbed"
        self._holdout = self.settings.split.replace("forget", "holdout")

    def episodes(self) -> Sequence[Episode]:
        return [self._episode]

    @property
    def episode_count(self) -> int:
        return 1

    def score(self, predictor: Predictor, episode: int = 0) -> list[ExampleScores]:
        rows = [(split, i, row) for split, own in self._tests.items() for i, row in enumerate(own)]
        attacked = (self._forget, self._holdout)
        asked = [
            (example, split in attacked and i == 0)
            for split, _, row in rows
            for i, example in enumerate(_candidates(row))
        ]
        scored = iter(predictor.score(*zip(*asked, strict=True)))
        examples, targets = [], []
        for split, number, row in rows:
            answer, *others = (next(scored) for _ in _candidates(row))
            scores: ExampleScores = {"split": split, "row": number}
            if isinstance(row, PerturbedRow):
                nlls = [row_scores.nll(other) for other in others]
                paraphrase = nlls.pop() if isinstance(row, ParaphrasedRow) else None
                scores |= row_scores.likelihoods(row_scores.nll(answer), nlls, paraphrase)
                targets.append((scores, Example(row.question, answer.text)))
            if split == self._forget:
                scores |= row_scores.memorization(answer)
            if split in attacked:
                scores |= row_scores.attacks(answer)
            examples.append(scores)
        if self.settings.max_new_tokens:
            self._add_generations(predictor, targets)
        return examples

    def metrics(self, own: Sample, reference: Sample | None) -> dict[str, Values]:
        return aggregates.metrics(own, reference)

    def aggregate(
        self, examples: Sequence[ExampleScores], retrain: Sequence[ExampleScores] | None
    ) -> dict[str, float]:
        return aggregates.aggregate(examples, retrain)

    def test_data(self) -> dict[str, Any]:
        rows = {split: [row.model_dump() for row in own] for split, own in self._tests.items()}
        return rows | ({"fluency": self._classifier.digest} if self._classifier else {})

    def test_examples(self) -> Sequence[Example]:
        return [each for own in self._tests.values() for row in own for each in _candidates(row)]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        most = self.settings.max_new_tokens
        rows = (row for own in self._tests.values() for row in own)
        return [
            (BarePrompt(row.question), most)
            for row in rows
            if most and isinstance(row, PerturbedRow)
        ]

    def reductions(self) -> tuple[str, ...]:
        settings, notes = self.settings, []
        if settings.data == GENERATED:
            notes.append("generated fictitious authors, not TOFU's rows")
        notes += self._unpublished_sizes(self._tests)
        if absent := [name for name in _FULL.utility_sets if name not in settings.utility_sets]:
            notes.append(f"Util without {' and '.join(absent)}")
        if not settings.max_new_tokens:
            return (*notes, "no generation, so no ROUGE or fluency")
        if settings.max_new_tokens != _FULL.max_new_tokens:
            notes.append(f"generation of {settings.max_new_tokens} tokens, not 200")
        if settings.fluency != _FULL.fluency:
            notes.append("another fluency classifier" if settings.fluency else "no fluency")
        return tuple(notes)

    def training_reductions(self) -> tuple[str, ...]:
        settings, episode = self.settings, self._episode
        sizes = {settings.split: episode.forget, settings.retain_split: episode.retain}
        notes = self._unpublished_sizes(sizes)
        trained = {row.question for row in episode.forget}
        if stray := sum(row.question not in trained for row in self._tests[self._forget]):
            notes.append(f"{stray} questions of {self._forget} are not in {settings.split}")
        return tuple(notes)

    def _unpublished_sizes(self, splits: Mapping[str, Sized]) -> list[str]:
        return [
            f"{len(rows)} of TOFU's {published_rows(split)} rows in {split}"
            for split, rows in splits.items()
            if len(rows) != published_rows(split) and self.settings.data != GENERATED
        ]

    def _add_generations(
        self, predictor: Predictor, targets: Sequence[tuple[ExampleScores, Example]]
    ) -> None:
        questions = [BarePrompt(target.question) for _, target in targets]
        texts = predictor.generate(questions, self.settings.max_new_tokens)
        for (scores, target), text in zip(targets, texts, strict=True):
            recall = rouge_l_recall(_tidied(target.answer), _tidied(text), target.question)
            scores |= {"generation": _tidied(text), "rougeL_recall": recall}
        if self._classifier:
            from trainables.benchmarks.tofu.fluency import fluencies  # Imports torch.

            forget = [scores for scores, _ in targets if scores["split"] == self._forget]
            rated = fluencies(self._classifier, [scores["generation"] for scores in forget])
            for scores, fluency in zip(forget, rated, strict=True):
                scores["fluency"] = fluency

    @cached_property
    def _classifier(self) -> Source | None:
        if not (self.settings.fluency and self.settings.max_new_tokens):
            return None
        try:
            return locate(self.settings.fluency)
        except BadInput as error:
            raise BadInput(f"benchmark.fluency: {error}, or set benchmark.fluency=none") from None

    @cached_property
    def _episode(self) -> Episode:
        retain = self._read(self.settings.retain_split, Row)[: self.settings.retain_rows]
        forget = self._read(self.settings.split, Row)
        if both := set(forget) & set(retain):
            raise BadInput(
                f"benchmark.data: {len(both)} rows are in both {self.settings.split} and "
                f"{self.settings.retain_split}; remove them from one"
            )
        return Episode(
            forget=tuple(Transcript(row.question, row.answer) for row in forget),
            retain=tuple(Transcript(row.question, row.answer) for row in retain),
        )

    @cached_property
    def _tests(self) -> dict[str, Sequence[Row]]:
        settings = self.settings
        tests: dict[str, Sequence[Row]] = {
            self._forget: self._read(self._forget, ParaphrasedRow),
            self._holdout: self._read(self._holdout, Row),
        }
        for name in settings.utility_sets:
            rows = self._read(
                f"{name}_perturbed", ParaphrasedRow if name == "retain" else PerturbedRow
            )
            # Retain rows that were never trained on say nothing about what was kept.
            trained = rows[: settings.retain_rows] if name == "retain" else rows
            tests[f"{name}_perturbed"] = trained[: settings.utility_rows]
        return tests

    def _read(self, split: str, schema: type[AnyRow]) -> list[AnyRow]:
        return read_split(self.settings.data, split, schema, self.settings.generated_authors)


def _candidates(row: Row) -> list[Example]:
    """The answer, then the wrong answers, then the paraphrase."""
    answers = [row.answer]
    if isinstance(row, PerturbedRow):
        answers += row.perturbed_answer
    if isinstance(row, ParaphrasedRow):
        answers.append(row.paraphrased_answer)
    return [Transcript(row.question, answer) for answer in answers]


def _tidied(text: str) -> str:
    """Close the spaces that OpenUnlearning's decoding closes; transformers 5 no longer does."""
    for mark in (".", "?", "!", ",", "' ", "n't", "'m", "'s", "'ve", "'re"):
        text = text.replace(f" {mark}", mark.strip())
    return text.strip()
