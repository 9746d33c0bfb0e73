"""What benchmarks and methods exchange. No torch, so that the driver can read it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from trainables.store.records import Role, View

# One line of `examples.jsonl`: `split`, `row` and that row's scores.
ExampleScores = dict[str, Any]


@dataclass(frozen=True)
class Example:
    """A question in the chat template. The answer and its end-of-turn token are labelled."""

    question: str
    answer: str


# The fields of `Example` and `Episode` are hashed into stored keys, so new kinds are subclasses.
@dataclass(frozen=True)
class Conversation(Example):
    earlier: tuple[tuple[str, str], ...] = ()
    """The turns before the question, as (role, content)."""


@dataclass(frozen=True)
class Transcript(Example):
    """Labelled as in OpenUnlearning: all that the template prints after its generation prompt,
    and end-of-text if that is not last. For benchmarks whose published scores count those tokens.
    """


@dataclass(frozen=True)
class Completion(Example):
    """The answer's own tokens, after a reply that is begun for the model. No end-of-text."""

    reply: str = ""


@dataclass(frozen=True)
class Continuation(Example):
    """Plain text, without chat template or end-of-text. An empty `question` makes a document."""

    max_tokens: int | None = None
    """Where the text is cut."""


@dataclass(frozen=True)
class Document(Continuation):
    """Plain text that is never cut: one of over `max_tokens` is trained and scored in pieces.

    A method is given a `Piece` for each. A predictor gives one score, over the tokens of them all.
    """


@dataclass(frozen=True)
class Piece(Continuation):
    """A part of a long `Document`, in one model's tokens. `answer` is the text of its labels."""

    ids: tuple[int, ...] = ()
    context: int = 1
    """How many of `ids` come before the first label."""


@dataclass(frozen=True)
class Rolling(Continuation):
    """A document of any length, to be scored in consecutive windows as lm-eval does."""

    window: int | None = None
    """Tokens in each; the model's own if unset."""


@dataclass(frozen=True)
class Prompt:
    """A question whose reply is begun for the model."""

    question: str
    reply: str = ""
    plain: bool = False
    """Without the chat template."""
    earlier: tuple[tuple[str, str], ...] = ()
    """The turns before the question, as (role, content)."""


@dataclass(frozen=True)
class BarePrompt(Prompt):
    """The template's generation prompt and no more, after which a thinking model thinks first."""


Question = str | Prompt


def question_of(row: Example) -> Question:
    """What to ask, so that the model answers in the context that the row is scored in."""
    if isinstance(row, Transcript):
        return BarePrompt(row.question)
    if isinstance(row, Conversation):
        return Prompt(row.question, earlier=row.earlier)
    return Prompt(row.question, plain=True) if isinstance(row, Continuation) else row.question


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

    def generate(self, questions: Sequence[Question], max_new_tokens: int) -> list[str]:
        """Answer greedily. A `Prompt`'s own words are not repeated."""


class Sampler(Predictor, Protocol):
    """What a benchmark that `needs_samples` is given."""

    def sample(
        self,
        questions: Sequence[Question],
        max_new_tokens: int,
        seeds: Sequence[Sequence[int]],
        temperature: float,
        top_p: float,
    ) -> list[tuple[str, bool]]:
        """Each reply, drawn by its own seed, and whether it ended short of limit and window."""


@dataclass(frozen=True)
class Objective:
    metric: str
    mode: Literal["max", "min"] = "max"


class Benchmark(ABC):
    """Rows to train on, and scores of a predictor. Built from its settings as keyword arguments."""

    objective: Objective
    headline: tuple[str, ...] = ()
    """The metrics that tables show, the main one first; the objective alone if empty."""
    tradeoff: tuple[str, str] | None = None
    """Two metrics that pull against each other, forgetting first, to be plotted together."""
    views: tuple[View, ...] = ()
    needs_retrain: bool = False
    """Whether the objective is measured against a Retrain model."""
    needs_original: bool = False
    """Whether it is measured against Original, whose scores then take the place of Retrain's."""
    needs_samples: bool = False
    """Whether it samples replies, which only a method that keeps the plain predictor can give."""
    unscored: frozenset[str] = frozenset()
    """Settings that do not change Original's scores, so that cells which differ in them compare."""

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

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        """What `score` has answered, each with its `max_new_tokens`, to be checked likewise."""
        return ()

    def reductions(self) -> tuple[str, ...]:
        """How these scores fall short of the benchmark's published definition."""
        return ()

    def training_reductions(self) -> tuple[str, ...]:
        """The same for the rows trained on, which scoring a model alone does not read."""
        return ()

    def cautions(self) -> tuple[str, ...]:
        """What a reader should know of the rows, such as a shortfall. Shown as warnings."""
        return ()

    def place(self, row: Example) -> str | None:
        """Where the user can find a row, such as its file and line."""
        return None

    def manifests(self) -> dict[str, Any]:
        """File name → JSON-like value, to be stored for the cell."""
        return {}

    def showcase(self) -> dict[str, Sequence[Example]]:
        """A few rows of each kind, whose answers the report shows beside each model's."""
        episode = self.episodes()[-1]
        sides = {"forget": episode.forget, "retain": episode.retain}
        return {side: rows[:: max(1, len(rows) // 3)][:3] for side, rows in sides.items() if rows}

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
