"""Scores against training time (Spectral Unlearning, figure 13)."""

import math
from collections.abc import Iterator

from search_spaces.schema.tasks.diagnostics.matched_time import MatchedTimeSettings
from trainables.interfaces import all_finite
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
