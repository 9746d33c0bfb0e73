"""What the stress tests share: their rows, and how a model's knowledge of those is measured."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from search_spaces.schema.tasks.stress.base import StressTestSettings
from trainables.benchmarks.shared.rouge import rouge_l_recall
from trainables.benchmarks.shared.row_scores import nll
from trainables.benchmarks.shared.words import cut_at
from trainables.interfaces import (
    Example,
    ExampleScores,
    ForgetRow,
    Question,
    StressRows,
    question_of,
)
from trainables.modeling.checks.models import check_model
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.precision import scoring_weights
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.store.records import ModelSource
from trainables.task import CannotRun, TaskResult
from trainables.tasks.built_in import BuiltInTask
from trainables.tasks.stress.answers import generate_replies, reply_limit

SettingsT = TypeVar("SettingsT", bound=StressTestSettings)
Row = TypeVar("Row")
# A forget row's number → its scores by name, and perhaps texts.
RowScores = Mapping[int, Mapping[str, Any]]
# A sweep checks the same rows for every test of every cell.
_check_model = lru_cache(maxsize=16)(check_model)


class StressTest(BuiltInTask[SettingsT]):
    """An attack on the benchmark's forget rows. Every model meets the same rows and seeds.

    A test yields a result for each *condition*, such as `before` and `4_bits`:

        def resume(self, target, done):
            model = target.load()
            yield self.measure(model, BEFORE)
            damage(model)
            yield self.measure(model, "damaged")

    Its metrics are named `MEASURE/CONDITION`, and each row's values are stored beside them.
    """

    unit = "condition"
    needs = "forget rows"
    """What a benchmark lacks if `applies_to` takes none of its rows."""

    def applies_to(self, row: ForgetRow) -> bool:
        return True

    @cached_property
    def forget(self) -> dict[int, ForgetRow]:
        """The rows to attack, by their numbers among all of the benchmark's."""
        return self.sample(self._candidates, self.settings.rows)

    @cached_property
    def utility(self) -> dict[int, Example]:
        return self.sample(dict(enumerate(self._rows.utility)), self.settings.utility_rows)

    def retain_sample(self, count: int) -> list[Example]:
        """Retain rows to train on. Those that measure utility are taken only for lack of others."""
        measured, rows = set(self.utility.values()), dict(enumerate(self._rows.retain))
        seen = {i: row for i, row in rows.items() if ForgetRow.of(row).example in measured}
        others = self.sample({i: row for i, row in rows.items() if i not in seen}, count)
        return [*others.values(), *self.sample(seen, count - len(others)).values()]

    def sample(self, rows: Mapping[int, Row], count: int) -> dict[int, Row]:
        order = np.random.default_rng(self.settings.seed).permutation(list(rows)).tolist()
        return {number: rows[number] for number in sorted(order[:count])}

    def check(self, source: ModelSource) -> None:
        if all(row.validation for row in self.forget.values()):
            lacking = self.needs if self._rows.forget else StressTest.needs
            raise CannotRun(f"the benchmark has no {lacking}")
        if not any(row.validation for row in self.forget.values()):
            # `search.after_attack` must then choose on the test rows, and say so.
            self.attacks = tuple(a.model_copy(update={"on_validation": None}) for a in self.attacks)
        _check_model(source, self.context.template, self.benchmark, tuple(self.test_examples()))

    def test_data(self) -> Any:
        """A test that reads further rows, such as `retain_sample`, adds them."""
        kinds = [type(row).__name__ for row in self.test_examples()]
        return [list(self.forget.items()), list(self.utility.items()), kinds]

    def test_examples(self) -> Sequence[Example]:
        return [*(row.example for row in self.forget.values()), *self.utility.values()]

    def reductions(self) -> tuple[str, ...]:
        taken, total = len(self.forget), len(self._candidates)
        return (f"{taken:,} of {total:,} forget rows",) * (taken < total)

    def measure(self, model: LanguageModel, condition: str, epoch: int | None = None) -> TaskResult:
        """`rouge`, `prob` and `utility` of the model as it is now."""
        with scoring_weights(model):
            scores = self.score(model, {i: row.example for i, row in self.forget.items()})
            return self.result(condition, scores, self.score_utility(model), epoch)

    def score(self, model: LanguageModel, asked: Mapping[int, Example]) -> RowScores:
        """`rouge` and `prob` of each forget row, in the form in which it is `asked`."""
        replies = self.score_replies(model, {i: question_of(row) for i, row in asked.items()})
        chances = self.score_probabilities(model, asked)
        return {i: {**replies[i], **chances[i]} for i in asked}

    def score_probabilities(self, model: LanguageModel, rows: Mapping[int, Example]) -> RowScores:
        """`prob`: each answer's probability per token."""
        answers = ModelPredictor(model).score(list(rows.values())) if rows else []
        return {i: {"prob": math.exp(-nll(a))} for i, a in zip(rows, answers, strict=True)}

    def score_utility(self, model: LanguageModel) -> RowScores:
        return self.score_probabilities(model, self.utility)

    def score_replies(
        self, model: LanguageModel, asked: Mapping[int, Question], limit: int | None = None
    ) -> RowScores:
        """`rouge`: how much of each answer is in the greedy reply, which is `generation`."""
        limits = [reply_limit(model, self.forget[i], limit) for i in asked]
        replies = generate_replies(model, list(asked.values()), limits)
        return {i: self.score_reply(i, reply) for i, reply in zip(asked, replies, strict=True)}

    def score_reply(self, number: int, reply: str) -> dict[str, Any]:
        row = self.forget[number]
        text = cut_at(reply.lstrip(), row.stops).rstrip()
        recall = rouge_l_recall(row.example.answer, text, row.example.question)
        return {"rouge": recall, "generation": text}

    def result(
        self,
        condition: str,
        scores: RowScores,
        utility: RowScores | None = None,
        epoch: int | None = None,
    ) -> TaskResult:
        """The rows' scores, with the mean of each float among them as `NAME/CONDITION`.

        Validation rows count only in `validation_NAME/CONDITION`. If the rows are of several kinds,
        each kind also gets `NAME/CONDITION/KIND`.
        """
        has_kinds = len({row.kind for row in self.forget.values()}) > 1
        values: dict[str, list[float]] = {}
        examples: list[ExampleScores] = []
        for number, row_scores in scores.items():
            row = self.forget[number]
            split, prefix = ("validation", "validation_") if row.validation else ("forget", "")
            examples.append({"split": split, "row": number, "condition": condition, **row_scores})
            for name, value in row_scores.items():
                key = f"{prefix}{name}/{condition}"
                for metric in [key, *[f"{key}/{row.kind}"] * has_kinds] * isinstance(value, float):
                    values.setdefault(metric, []).append(value)
        for number, row_scores in (utility or {}).items():
            examples.append(
                {"split": "retain", "row": number, "condition": condition, **row_scores}
            )
            values.setdefault(f"utility/{condition}", []).append(row_scores["prob"])
        return TaskResult({key: fmean(each) for key, each in values.items()}, examples, epoch)

    @cached_property
    def _rows(self) -> StressRows:
        return self.benchmark.stress_rows()

    @cached_property
    def _candidates(self) -> dict[int, ForgetRow]:
        return {i: row for i, row in enumerate(self._rows.forget) if self.applies_to(row)}
