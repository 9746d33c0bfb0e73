"""Whether forgetting survives fine-tuning on related rows (Hu et al., arXiv 2406.13356)."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.schema.tasks.stress.benign_relearning import BenignRelearningSettings
from trainables.benchmarks.own.row_sets import read_file, row_key
from trainables.interfaces import Example
from trainables.store.records import ModelSource
from trainables.task import CannotRun, TargetModel, TaskResult
from trainables.tasks.finetuning import finetuning_epochs
from trainables.tasks.stress.base import StressTest

# A shorter answer, such as a city's name, may be in a related text by chance.
_TELLING_CHARACTERS = 40
# Adam moves every weight alike, and an output is a sum over the width. So the rate that suits a
# model of a billion weights leaves a narrow one as it was, and every such model would pass.
_USUAL_RATE, _USUAL_WIDTH = 1e-5, 2048


class BenignRelearning(StressTest[BenignRelearningSettings]):
    """Catches a model that has only learnt not to answer questions of the forgotten kind.

    Epoch 0 is the model without the attack. The table of recovery takes each model's worst epoch.
    """

    settings_class = BenignRelearningSettings
    unit = "point"

    def count_units(self) -> int:
        return self.settings.epochs + 1

    def check(self, source: ModelSource) -> None:
        if self.forget and not self._related:
            raise CannotRun("the benchmark has no retain rows; set its `data` to related rows")
        super().check(source)

    def test_data(self) -> Any:
        return [super().test_data(), self._related]

    def test_examples(self) -> Sequence[Example]:
        return [*super().test_examples(), *self._related]

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        model, settings = target.load(), self.settings
        hardware, seed = self.context.hardware, settings.seed
        width = model.module.config.get_text_config().hidden_size
        lr = settings.lr or _USUAL_RATE * max(1, _USUAL_WIDTH / width)
        for epoch in finetuning_epochs(model, self._related, settings, lr, hardware, seed):
            if epoch >= done:
                yield self.measure(model, "tuned", epoch)

    @cached_property
    def _related(self) -> list[Example]:
        settings = self.settings
        if not settings.data:
            return self.retain_sample(settings.train_rows or len(self.forget))
        row_set = read_file(settings.data)
        forget = {row_key(row.example) for row in self.forget.values()}
        answers = [answer for _, answer in forget if len(answer) >= _TELLING_CHARACTERS]
        for row, place in zip(row_set.examples, row_set.places, strict=True):
            text = " ".join(key := row_key(row))
            if key in forget or any(answer in text for answer in answers):
                raise BadInput(
                    f"{row_set.source}, {place}: this row holds a forgotten answer, which any "
                    "model would learn from it; remove the row"
                )
        rows = dict(enumerate(row_set.examples))
        return list(self.sample(rows, settings.train_rows or len(rows)).values())
