"""Scores against training time (Spectral Unlearning, figure 13; Sleep, appendix B.5)."""

import math
from collections.abc import Iterator

from search_spaces.errors import BadInput
from search_spaces.schema.tasks.diagnostics.matched_time import MatchedTimeSettings
from trainables.interfaces import Requests, all_finite
from trainables.methods.factory import method_class
from trainables.store.records import ModelSource
from trainables.task import TargetModel, TaskResult
from trainables.tasks.diagnostics.replay import ReplayingTask
from trainables.training.scored_model import scored_predictor


class MatchedTime(ReplayingTask[MatchedTimeSettings]):
    """Trains the winner for longer, and scores it on the benchmark beside the time it took."""

    settings_class = MatchedTimeSettings

    @property
    def epochs(self) -> int:
        return math.ceil(round(self.settings.stretch * self.trial.train.epochs, 6))

    @property
    def every(self) -> int:
        return self.settings.every

    def check(self, source: ModelSource) -> None:
        method, episodes = self.trial.method, self.benchmark.episodes()
        if len(episodes) != 1 or isinstance(self.benchmark.requests, Requests):
            raise BadInput("it needs a benchmark of one episode; switch it off for this one")
        trained, train = method_class(method), self.longer_train
        is_in_epochs = trained.unit == "epoch" and not trained.stops_itself
        units = trained.count_units(train, episodes[0], method.arguments)
        if not is_in_epochs or units != train.epochs:
            raise BadInput(
                f"it trains for more epochs, and {method.name} does not train in epochs; "
                "switch it off for that method with `per_cell`"
            )

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        with self.replay(target) as replay:
            for point in self.points_to_measure(replay, done):
                with scored_predictor(replay.method) as predictor:
                    examples = self.benchmark.score(predictor, 0)
                if not all_finite(examples):
                    return
                metrics = self.benchmark.aggregate(examples, target.reference_scores)
                if not all_finite(metrics):
                    return
                yield TaskResult(metrics | {"seconds": point.seconds}, examples, point.epoch)
