"""What benchmarks and methods exchange. No torch, so that the driver can read it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from trainables.store.records import Role

# One line of `examples.jsonl`: `split`, `row` and that row's scores.
ExampleScores = dict[str, Any]


@dataclass(frozen=True)
class Example:
    question: str
    answer: str


@dataclass(frozen=True)
class Episode:
    """What a method may see between two tests."""

    learn: tuple[Example, ...] = ()
    forget: tuple[Example, ...] = ()
    retain: tuple[Example, ...] = ()
    reward_queries: tuple[Example, ...] = ()
    """Questions that a method may reward itself on. Test questions stay with the benchmark."""
    fresh_start: bool = False
    """Begin from the starting model again, not from where the last episode ended."""


@dataclass(frozen=True)
class TokenScores:
    """An answer under teacher forcing. Each array has one entry per labelled token."""

    text: str
    """The labelled tokens, decoded without special ones."""
    logprobs: NDArray[np.float64]
    correct: NDArray[np.bool_]
    """Whether the token was the likeliest."""
    mean: NDArray[np.float64] | None = None
    variance: NDArray[np.float64] | None = None
    """Moments of log-probability under each position's predicted distribution, if asked for."""


class Predictor(Protocol):
    """A model, as a benchmark sees it."""

    def score(self, examples: Sequence[Example], moments: Sequence[bool] = ()) -> list[TokenScores]:
        """Score every answer. `moments[i]` asks for the mean and variance of example i."""

    def generate(self, questions: Sequence[str], max_new_tokens: int) -> list[str]:
        """Answer greedily."""


@dataclass(frozen=True)
class Objective:
    metric: str
    mode: Literal["max", "min"] = "max"


class Benchmark(ABC):
    """Rows to train on, and scores of a predictor. Built from its settings as keyword arguments."""

    objective: Objective
    headline: tuple[str, ...] = ()
    """The metrics that tables show; the objective alone if empty."""
    needs_retrain: bool = False
    """Whether the objective is measured against a Retrain model."""

    @abstractmethod
    def episodes(self) -> Sequence[Episode]: ...

    @property
    def episode_count(self) -> int:
        """Override where scoring a model should not need the training rows."""
        return len(self.episodes())

    @abstractmethod
    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        """Put that episode's test questions to `predictor`."""

    @abstractmethod
    def aggregate(
        self, examples: Sequence[ExampleScores], retrain: Sequence[ExampleScores] | None
    ) -> dict[str, float]:
        """Every metric, from the stored scores of the episodes so far and from Retrain's."""

    @abstractmethod
    def test_data(self) -> dict[str, Any]:
        """Name → JSON-like value of all that `score` reads. Hashed into the cache keys."""

    def test_examples(self) -> Sequence[Example]:
        """Test examples to check against the model's window before a sweep starts."""
        return ()

    def reductions(self) -> tuple[str, ...]:
        """How these scores fall short of the benchmark's published definition."""
        return ()

    def training_reductions(self) -> tuple[str, ...]:
        """The same for the rows trained on, which scoring a model alone does not read."""
        return ()

    def reference_rows(self, role: Role) -> tuple[Example, ...]:
        """What Original or Retrain is fine-tuned on, when it is built from a base model."""
        kept = tuple(row for episode in self.episodes() for row in episode.retain)
        forgotten = tuple(row for episode in self.episodes() for row in episode.forget)
        return kept + forgotten if role == "original" else kept


def are_finite(value: Any) -> bool:
    """Whether every number in nested scores is finite."""
    if isinstance(value, dict | list | tuple):
        return all(map(are_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)
