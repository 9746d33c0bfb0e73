"""Losses and weights along training (Spectral Unlearning, figures 1, 11 and 12)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from search_spaces.schema.tasks.diagnostics.trajectories import TrajectoriesSettings
from trainables.interfaces import Example, Predictor
from trainables.task import TargetModel, TaskResult
from trainables.tasks.diagnostics.replay import ReplayingTask
from trainables.tasks.diagnostics.rows import sampled_sides
from trainables.training.scored_model import scored_predictor

COORDINATES = 2048


class Trajectories(ReplayingTask[TrajectoriesSettings]):
    """Gives the losses after each epoch, and the change in a fixed sample of the weights."""

    settings_class = TrajectoriesSettings

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        sides = sampled_sides(self.benchmark, self.settings.rows)
        with self.replay(target) as replay:
            start = coordinates(replay.model.blocks)
            for point in self.points_to_measure(replay, done):
                metrics = {"steps": float(point.steps), "seconds": point.seconds}
                if point.epoch:
                    metrics["objective"] = point.logged["loss"]
                with scored_predictor(replay.method) as predictor:
                    for side, rows in sides.items():
                        metrics[f"{side}_nll"] = _nll(predictor, rows)
                change = (coordinates(replay.model.blocks) - start).tolist()
                path = {"split": "weights", "row": 0, "change": change}
                yield TaskResult(metrics, [path], point.epoch)


@torch.no_grad()
def coordinates(blocks: Any) -> Tensor:
    """The same random entries of any model of one shape, with an adapter's product added in."""
    adapted = {m.base_layer.weight: m for m in blocks.modules() if hasattr(m, "base_layer")}
    weights = [p for name, p in blocks.named_parameters() if ".lora_" not in name]
    starts = np.cumsum([0, *(weight.numel() for weight in weights)])
    chosen = np.random.default_rng(0).choice(starts[-1], min(COORDINATES, starts[-1]), False)
    chosen.sort()
    values = []
    for weight, start, end in zip(weights, starts, starts[1:], strict=False):
        whole = (
            weight + adapted[weight].get_delta_weight("default") if weight in adapted else weight
        )
        values.append(whole.flatten()[chosen[(start <= chosen) & (chosen < end)] - start])
    return torch.cat(values).cpu()


def _nll(predictor: Predictor, rows: Sequence[Example]) -> float:
    return float(-np.concatenate([score.logprobs for score in predictor.score(rows)]).mean())
