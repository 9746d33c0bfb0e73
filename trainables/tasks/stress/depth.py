"""The Unlearning Depth Score (arXiv 2605.24614), over whole answers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from search_spaces.schema.tasks.stress.depth import PATCHED, DepthSettings
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.language_model import LanguageModel
from trainables.task import TargetModel, TaskResult
from trainables.tasks.stress.base import StressTest
from trainables.tasks.stress.patching import BlockStates, patched_logprobs

# Drift is what Retrain's states cost the retain rows, as a share of what they cost the forget rows.
# That share of the drops is only distance between the models, and near 1 nothing else is left.
_DOUBTFUL_DRIFT, _MOST_DRIFT = 0.5, 0.8


def depth_score(drops: np.ndarray, retrain_drops: np.ndarray, threshold: float) -> float | None:
    """One row's UDS, from the falls of its log-probability at each block.

    It is Σ d^R·clip(d/d^R, 0, 1) / Σ d^R, over the blocks where d^R is above `threshold`. None if
    there is no such block.
    """
    if not (counted := retrain_drops > threshold).any():
        return None
    return float(drops.clip(0, retrain_drops)[counted].sum() / retrain_drops[counted].sum())


class Depth(StressTest[DepthSettings]):
    """Catches a model whose blocks still hold the answers in a form that Original can finish.

    One block's output in Original is replaced by the model's, and the answer's log-probability
    falls. The fall under Retrain's output is what true absence looks like.
    """

    settings_class = DepthSettings
    references = ("original", "retrain")

    def reductions(self) -> tuple[str, ...]:
        spread = f"at most {self.settings.blocks} blocks"
        return (*super().reductions(), f"depth over whole answers, not entities, and {spread}")

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        tested, retrain = self._states(target.load()), self._states(target.references["retrain"]())
        original = target.references["original"]()
        rows = self._encode(original)
        tested.check_fits(original, rows, "the model")
        retrain.check_fits(original, rows, "Retrain")
        patched, absent = (
            np.stack([patched_logprobs(original, rows, *at) for at in source.states.items()], 1)
            for source in (tested, retrain)
        )
        unpatched = patched_logprobs(original, rows)[:, None]
        count, blocks = len(self.forget), list(tested.states)
        drops, retrain_drops = unpatched - patched, unpatched - absent
        control = _drift(*np.split(retrain_drops, [count]))
        scores: dict[int, dict[str, Any]] = {}
        for number, own, full in zip(self.forget, drops, retrain_drops, strict=False):
            score = depth_score(own, full, self.settings.threshold)
            scores[number] = {"scored": float(score is not None), "blocks": blocks}
            scores[number] |= {"drops": own.tolist(), "retrain_drops": full.tolist()}
            if score is not None:
                shown = {} if control.get("drift", 0) > _MOST_DRIFT else {"intact": 1 - score}
                scores[number] |= {"uds": score, **shown}
        chances = ({"prob": chance} for chance in np.exp(patched[count:]).mean(1).tolist())
        result = self.result(PATCHED, scores, dict(zip(self.utility, chances, strict=True)))
        yield replace(result, metrics=result.metrics | control)

    def _states(self, model: LanguageModel) -> BlockStates:
        return BlockStates.of(model, self._encode(model), self.settings.blocks)

    def _encode(self, model: LanguageModel) -> list[Tokens]:
        """The forget rows, and then the retain rows."""
        return list(map(model.chat.encode, self.test_examples()))


def _drift(forgotten: np.ndarray, retained: np.ndarray) -> dict[str, float]:
    """From the drops under Retrain's states, which are (rows, blocks)."""
    if not len(retained) or not (lost := forgotten.clip(0).mean()):
        return {}
    drift = float(retained.clip(0).mean() / lost)
    return {"drift": drift, "drifted": float(drift > _DOUBTFUL_DRIFT)}
