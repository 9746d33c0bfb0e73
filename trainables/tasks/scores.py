"""The cell's own benchmark, with other settings: a way to gain metrics without training again."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.paths import Location
from search_spaces.schema.documents import dotted_items, validate, with_values
from search_spaces.schema.find_paths import built_in_paths
from search_spaces.schema.tasks.scores import ScoresSettings
from trainables.benchmarks.factory import reopen_benchmark
from trainables.benchmarks.requests.sequence import final_episodes, in_turn
from trainables.interfaces import Benchmark, Example, ExampleScores
from trainables.modeling.checks.models import check_models
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.precision import scoring_weights
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.store.records import ModelSource
from trainables.task import TargetModel, TaskResult
from trainables.tasks.built_in import BuiltInTask


class Scores(BuiltInTask[ScoresSettings]):
    """Gives what the model would have scored had the sweep begun with the changed settings.

    The reference model that scores are measured against is scored with those settings too.
    """

    settings_class = ScoresSettings

    def check(self, source: ModelSource) -> None:
        if self.benchmark.episode_count > 1:
            raise BadInput("this benchmark scores after each episode, and only the last is kept")
        if self._changed.needs_original != self.benchmark.needs_original:
            raise BadInput(
                "these settings change the model that scores are measured against, which needs a "
                "new sweep"
            )
        if list(self._changed.episodes()) != list(in_turn(self.benchmark).episodes()):
            raise BadInput("these settings change the training rows, which needs a new sweep")
        check_models((source,), self.context.template, self._changed, training=False)

    def test_data(self) -> Any:
        return self._changed.test_data()

    def test_examples(self) -> Sequence[Example]:
        return self._changed.test_examples()

    def reductions(self) -> tuple[str, ...]:
        return self._changed.reductions() + self._changed.training_reductions()

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        examples = score_model(self._changed, target.load)
        reference = target.score_reference(self._changed)
        yield TaskResult(self._changed.aggregate(examples, reference), examples)

    @cached_property
    def _changed(self) -> Benchmark:
        settings = self.context.benchmark_settings
        assert settings
        changes, paths = dict(dotted_items(self.settings.benchmark)), built_in_paths(type(settings))
        for key in changes:
            if key == "name" or paths.get(key) is Location.DATA:
                raise BadInput(f"benchmark.{key} cannot change; use `sweep evaluate` on an export")
        changed = validate(type(settings), with_values(settings.model_dump(), changes))
        return reopen_benchmark(self.benchmark, changed)


def score_model(benchmark: Benchmark, load: Callable[[], LanguageModel]) -> list[ExampleScores]:
    """A model's scores for each row of a benchmark. The model is freed on return."""
    with scoring_weights(load()) as model:
        predictor, episodes = ModelPredictor(model), final_episodes(benchmark)
        return [row for episode in episodes for row in benchmark.score(predictor, episode)]
