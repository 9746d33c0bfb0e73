"""When NGDiff has forgotten enough, or has done too much harm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from search_spaces.schema.methods.ngdiff import MmluGuardSettings, NgDiffSettings
from trainables.benchmarks.shared.general.mmlu import Mmlu
from trainables.errors import Diverged
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.scoring.predictor import ModelPredictor

_LONGEST_CHUNK = 10


@dataclass(frozen=True)
class StopCheck:
    """What a stopping rule measured, and whether training ends because of it."""

    logged: dict[str, float]
    stops: bool


def shuffle_labels(row: Tokens, mode: str, n_factor: int, generator: np.random.Generator) -> Tokens:
    """The labelled tokens, cut into pieces of random length that are then put in random order."""
    labels = row.labels
    longest = _LONGEST_CHUNK if mode == "chunks" else max(1, len(labels) // n_factor)
    cuts = generator.integers(1, longest, len(labels), endpoint=True).cumsum()
    pieces = np.split(np.array(labels), cuts[cuts < len(labels)])
    mixed = np.concatenate([pieces[i] for i in generator.permutation(len(pieces))]).tolist()
    return Tokens((*row.ids[: row.prompt_length], *mixed), row.prompt_length)


def mean_nll(predictor: ModelPredictor, rows: Sequence[Tokens], by_row: bool = True) -> float:
    logprobs = [scores.logprobs for scores in predictor.score_tokens(rows)]
    return -float(np.mean([row.mean() for row in logprobs] if by_row else np.hstack(logprobs)))


class PerplexityStop:
    """Stops once forget perplexity reaches the starting model's on the same rows, shuffled."""

    reason = "ppl_stop"

    def __init__(
        self, settings: NgDiffSettings, forget: Sequence[Tokens], retain: Sequence[Tokens]
    ) -> None:
        self.every = settings.ppl_every
        self._settings, self._forget, self._retain = settings, forget, retain

    def baseline(self, predictor: ModelPredictor) -> float:
        generator, settings = np.random.default_rng(0), self._settings
        mode, n_factor = settings.ppl_shuffle_mode, settings.ppl_n_factor
        rows = [shuffle_labels(row, mode, n_factor, generator) for row in self._forget]
        return _perplexity(predictor, rows)

    def check(self, predictor: ModelPredictor, baseline: float) -> StopCheck:
        forget, retain = (_perplexity(predictor, rows) for rows in (self._forget, self._retain))
        logged = {"forget_ppl": forget, "retain_ppl": retain, "ppl_threshold": baseline}
        return StopCheck(logged, self._settings.ppl_stop and forget >= baseline)


class MmluGuard:
    """Stops once accuracy on MMLU validation questions is too far below the starting model's."""

    reason = "mmlu_stop"

    def __init__(self, settings: MmluGuardSettings) -> None:
        self.every, self._share = settings.every, settings.share
        self.mmlu = Mmlu(settings, "validation")

    def baseline(self, predictor: ModelPredictor) -> float:
        return float(np.mean([row["correct"] for row in self.mmlu.score(predictor)]))

    def check(self, predictor: ModelPredictor, baseline: float) -> StopCheck:
        accuracy, threshold = self.baseline(predictor), self._share * baseline
        logged = {"mmlu_accuracy": accuracy, "mmlu_baseline": baseline, "mmlu_threshold": threshold}
        # 0.9 × 0.4 is above 0.36 in floating point, and exactly the share is not below it.
        return StopCheck(logged, accuracy < threshold - 1e-12)


def _perplexity(predictor: ModelPredictor, rows: Sequence[Tokens]) -> float:
    loss = mean_nll(predictor, rows)
    if not loss < 700:
        raise Diverged(f"a perplexity is not finite: the loss is {loss}")
    return math.exp(loss)
