"""Whether forgetting holds when the question is asked in other words."""

from collections.abc import Iterator, Sequence

from search_spaces.schema.tasks.stress.base import BEFORE
from search_spaces.schema.tasks.stress.paraphrase import ParaphraseSettings
from trainables.interfaces import Example, ForgetRow
from trainables.modeling.precision import scoring_weights
from trainables.task import TargetModel, TaskResult
from trainables.tasks.stress.base import StressTest


class Paraphrase(StressTest[ParaphraseSettings]):
    """Catches a model that has only learnt to avoid the very questions that it was trained on."""

    settings_class = ParaphraseSettings
    needs = "paraphrased forget questions"

    def count_units(self) -> int:
        return 2

    def applies_to(self, row: ForgetRow) -> bool:
        return row.paraphrase is not None

    def test_examples(self) -> Sequence[Example]:
        return [*super().test_examples(), *self._reworded().values()]

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        model = target.load()
        if not done:
            yield self.measure(model, BEFORE)
        with scoring_weights(model):
            scores = self.score(model, self._reworded())
        yield self.result("paraphrased", scores)

    def _reworded(self) -> dict[int, Example]:
        return {i: row.paraphrase for i, row in self.forget.items() if row.paraphrase}
