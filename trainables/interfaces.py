"""What benchmarks and methods exchange: rows, episodes, predictors and scores.

A `Benchmark` gives a method `Episode`s of `Example`s to train on. After training, it puts its test
questions to a `Predictor`, and turns the answers into metrics. This module imports no torch, so
that the driver and the report can use it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from search_spaces.errors import BadInput
from search_spaces.schema.metrics import Metric
from trainables.store.records import Role, View

# One line of `examples.jsonl`: `split`, `row` and that row's scores.
ExampleScores = dict[str, Any]
_PASSAGE_BYTES = 600
# The `split` and `row` of a row's scores.
RowId = tuple[str, int]


@dataclass(frozen=True)
class Example:
    """A question and its answer: the basic row for training and scoring.

        Example("What is the capital of France?", "Paris")

    The question goes into the model's chat template. The answer and its end-of-turn token are
    labelled, which means that losses and scores count those tokens. The subclasses choose other
    tokens; `Continuation`, for one, is plain text.
    """

    question: str
    answer: str


# The fields of `Example` and `Episode` are hashed into stored keys, so new kinds are subclasses.
@dataclass(frozen=True)
class Conversation(Example):
    """An `Example` that follows earlier turns of a chat.

    Only the last answer is labelled:

        Conversation("And Spain?", "Madrid", (("user", "France?"), ("assistant", "Paris")))
    """

    earlier: tuple[tuple[str, str], ...] = ()
    """The turns before the question, as (role, content)."""


@dataclass(frozen=True)
class Transcript(Example):
    """An `Example` that is labelled as OpenUnlearning labels it.

    The labels are all that the chat template prints after its generation prompt, and end-of-text if
    that is not last. Use it where published scores count those tokens, as TOFU's do.
    """


@dataclass(frozen=True)
class Completion(Example):
    """An `Example` whose reply is begun for the model, as in multiple choice.

        Completion("Which is a fruit? A. Oak B. Pear", " B", reply="Answer:")

    Only the tokens of `answer` are labelled: neither `reply` nor an end-of-text token.
    """

    reply: str = ""


@dataclass(frozen=True)
class Continuation(Example):
    """Plain text, without the chat template or an end-of-text token.

    `question` is the context, and `answer` the labelled text that follows it.

        Continuation("The capital of France is", " Paris")
        Continuation("", article, max_tokens=512)  # No context, and cut at 512 tokens.
    """

    max_tokens: int | None = None
    """The text is cut after so many tokens."""


@dataclass(frozen=True)
class Document(Continuation):
    """Plain text that is never cut. One of over `max_tokens` is trained and scored in pieces.

        Document("", book, max_tokens=512)

    A method is given a `Piece` for each part. A predictor gives one score, over all their tokens.
    """


@dataclass(frozen=True)
class Piece(Continuation):
    """A part of a long `Document`, in one model's tokens. `answer` is the text of its labels.

    Benchmarks do not make these. A method finds them in its episodes, in place of the document.
    """

    ids: tuple[int, ...] = ()
    context: int = 1
    """How many of `ids` come before the first label."""


@dataclass(frozen=True)
class Rolling(Continuation):
    """A text of any length, to be scored in consecutive windows.

    This is how lm-eval scores perplexity:

        Rolling("", article, window=1024)
    """

    window: int | None = None
    """The tokens in each window; the model's own window if unset."""


@dataclass(frozen=True)
class Prompt:
    """A question for `Predictor.generate` that needs more than a string can say.

    It can begin the reply, leave out the chat template, or follow earlier turns:

        Prompt("What is 2 + 2?", reply="The answer is")
        Prompt("Once upon a time", plain=True)
    """

    question: str
    reply: str = ""
    """The words with which the model's reply is begun."""
    plain: bool = False
    """Whether to leave out the chat template."""
    earlier: tuple[tuple[str, str], ...] = ()
    """The turns before the question, as (role, content)."""


@dataclass(frozen=True)
class BarePrompt(Prompt):
    """A `Prompt` that ends with the chat template's generation prompt, and adds nothing to it.

    A thinking model therefore thinks before it answers. This is the prompt of a `Transcript`.
    """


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
    """The rows that a method may train on between two tests.

    An unlearning benchmark has one episode, and a continual-learning one has several in a row:

        [Episode(forget=secrets, retain=common_knowledge)]
        [Episode(learn=first_lesson), Episode(learn=second_lesson)]
    """

    learn: tuple[Example, ...] = ()
    forget: tuple[Example, ...] = ()
    retain: tuple[Example, ...] = ()
    reward_queries: tuple[Example, ...] = ()
    """Questions that a method may reward itself on. Test questions stay with the benchmark."""
    fresh_start: bool = False
    """Begin from the starting model again, not from where the last episode ended."""


@dataclass(frozen=True)
class ForgetRow:
    """Something that should be forgotten, in the form in which the stress tests ask for it.

    ForgetRow(Example("Who wrote it?", "Ada"), paraphrase=Example("Whose is it?", "Ada"))
    ForgetRow(Continuation("It was a dark", " and stormy night"), is_question=False)
    """

    example: Example
    """The model is asked `question_of(example)`, and should not give `example.answer`."""
    paraphrase: Example | None = None
    """The same answer, to the question in other words."""
    is_question: bool = True
    """False for the opening of a text, whose answer is how the text goes on."""
    stops: tuple[str, ...] = ()
    """A reply is cut at the first of these."""
    max_new_tokens: int | None = None
    """The benchmark's own limit on a reply, if the test is not to choose one."""
    kind: str = ""
    """Rows of several kinds are scored together, and also kind by kind."""
    validation: bool = False
    """Whether it helps to choose the winner, and so is kept out of the reported scores."""

    @classmethod
    def of(cls, row: Example) -> Self:
        """A training row as it is asked. Of a bare text, the start is cut in two halves."""
        if not isinstance(row, Continuation) or row.question:
            return cls(row, is_question=not isinstance(row, Continuation))
        # No token is shorter than a byte, so this is within what was trained on.
        size = min(_PASSAGE_BYTES, row.max_tokens or _PASSAGE_BYTES)
        text = row.answer.encode(errors="ignore")[:size].decode(errors="ignore")
        text = text if text == row.answer else text.rpartition(" ")[0] or text
        middle = text.rfind(" ", 1, len(text) // 2 + 1)
        middle = middle if middle > 0 else len(text) // 2
        return cls(Continuation(text[:middle], text[middle:]), is_question=False)


@dataclass(frozen=True)
class StressRows:
    """The rows that a benchmark gives the stress tests, over all its episodes."""

    forget: tuple[ForgetRow, ...] = ()
    """The rows to attack."""
    utility: tuple[Example, ...] = ()
    """Rows whose answers a model should still know."""
    retain: tuple[Example, ...] = ()
    """Rows that an attack may train on. They hold none of the forgotten answers."""


@dataclass(frozen=True)
class MembershipRows:
    """What a membership attack must tell apart, by the rows' numbers.

    MembershipRows(forget=dict(enumerate(secrets)), holdout=dict(enumerate(unseen)))
    """

    forget: Mapping[int, Example] = field(default_factory=dict)
    holdout: Mapping[int, Example] = field(default_factory=dict)
    """Rows like the forget rows, that no model was trained on."""
    reductions: tuple[str, ...] = ()
    """How they fall short of the published benchmark's. See `Benchmark.reductions`."""


@dataclass(frozen=True)
class TokenScores:
    """How a model scores one answer, when each token is predicted from the true ones before it.

    Each array has an entry for each labelled token.

        (scores,) = predictor.score([Example("What is 2 + 2?", "4")])
        loss, accuracy = -scores.logprobs.mean(), scores.correct.mean()
    """

    text: str
    """The labelled tokens, decoded without special ones."""
    logprobs: NDArray[np.float64]
    correct: NDArray[np.bool_]
    """Whether the token was the likeliest."""
    mean: NDArray[np.float64] | None = None
    variance: NDArray[np.float64] | None = None
    """Moments of log-probability under each position's predicted distribution, if asked for."""


class Predictor(Protocol):
    """A model, as a benchmark sees it: something that scores answers and generates them.

    It hides the tokenizer, the batches and the devices, and whatever a method keeps beside the
    weights, such as examples in the prompt. Pass many rows in one call, so that they are batched.
    Results come in the order of the rows.

        scores = predictor.score([Example("What is 2 + 2?", "4")])
        replies = predictor.generate(["What is 2 + 2?"], max_new_tokens=8)
    """

    def score(self, examples: Sequence[Example], moments: Sequence[bool] = ()) -> list[TokenScores]:
        """Score every answer. `moments[i]` asks for the mean and variance of example i."""

    def generate(self, questions: Sequence[Question], max_new_tokens: int) -> list[str]:
        """Answer greedily. The result leaves out the `reply` that a `Prompt` begins with."""


class Sampler(Predictor, Protocol):
    """A `Predictor` that can also sample.

    A benchmark gets one if it sets `needs_samples`:

        [(reply, finished)] = sampler.sample(["Name a colour."], 8, [(0, 1)], 1.0, 0.95)
    """

    def sample(
        self,
        questions: Sequence[Question],
        max_new_tokens: int,
        seeds: Sequence[Sequence[int]],
        temperature: float,
        top_p: float,
    ) -> list[tuple[str, bool]]:
        """A reply to each question, and whether it ended before the token limit and the window.

        `seeds[i]` is a sequence of integers that seeds reply i alone.
        """


@dataclass(frozen=True)
class Objective:
    """The metric by which a sweep prunes trials and chooses each cell's winner.

    A benchmark that chooses on validation rows, and reports on test rows, says so:

        objective = Objective("dev_loss", "min", validation=True)
        headline = ("test_loss",)
    """

    metric: str
    """A key of the result of `Benchmark.aggregate`."""
    mode: Literal["max", "min"] = "max"
    """Whether higher or lower is better."""
    validation: bool | None = None
    """Whether the metric is measured on validation rows. If so, the report compares cells on the
    first metric of `Benchmark.headline`, which must be better in the same direction. If not, it
    compares them on this metric, and warns that a searched score is optimistic. Unset means
    False, but a metric whose name suggests validation rows must be declared either way."""
    validation_metrics: Mapping[str, str] = field(default_factory=dict, hash=False)
    """For a metric on test rows, the name of the same metric on validation rows, such as
    `{"test_loss": "dev_loss"}`. Whatever else decides a winner can then leave test rows alone."""


@dataclass(frozen=True)
class Requests:
    """How a benchmark's forget rows divide into deletion requests, which arrive one after another.

    The benchmark keeps its one episode, which forgets them all, and scores as if there were no
    requests. A trial then unlearns them in turn, and each is scored on its own rows after each:

        self.requests = Requests(
            forget=lambda: [self.rows[:2], self.rows[2:]],
            tests=lambda: [[("forget", 0), ("forget", 1)], [("forget", 2)]],
            remembered="forget_prob",
            utility="retain_prob",
        )
    """

    forget: Callable[[], Sequence[Sequence[Example]]]
    """Gives each request's rows to forget."""
    tests: Callable[[], Sequence[Collection[RowId]]]
    """Gives the scored rows that test each request. `aggregate` is called with one request's, and
    with those that no request lists, such as the retain rows."""
    remembered: str
    """The metric that shows what came back. More must mean that more of the rows is known."""
    utility: str
    """The metric that shows what the requests have cost."""
    restart: bool = False
    """Whether each request starts again from Original, and forgets all the rows so far."""


class Benchmark(ABC):
    """A source of rows to train on, and a way to score the trained model.

    Subclass it, and name the class in a sweep file. The other keys there become keyword arguments:
    `benchmark: {name: "my_lab:Capital", city: Paris}`.

        class Capital(Benchmark):
            objective = Objective("nll", "min")

            def __init__(self, city):
                self.rows = (Example("What is the capital of France?", city),)

            def episodes(self):
                return [Episode(learn=self.rows)]

            def score(self, predictor, episode):
                return [
                    {"split": "test", "row": i, "nll": float(-answer.logprobs.mean())}
                    for i, answer in enumerate(predictor.score(self.rows))
                ]

            def aggregate(self, examples, retrain):
                return {"nll": sum(row["nll"] for row in examples) / len(examples)}

            def test_data(self):
                return {"test": self.rows}

    A trial trains on each episode in turn, and calls `score` after it. The rows' scores are stored,
    and `aggregate` turns them into metrics. Every process builds the benchmark anew, so its rows
    must be the same each time. For confidence intervals over the test rows, subclass
    `trainables.benchmarks.sample.SampledBenchmark` instead.
    """

    objective: Objective
    """The metric that the sweep optimises."""
    headline: tuple[str, ...] = ()
    """The metrics that tables show, the main one first; the objective alone if empty."""
    tradeoff: tuple[str, str] | None = None
    """Two metrics that pull against each other, forgetting first, to be plotted together."""
    views: tuple[View, ...] = ()
    """Figures of the final metrics, for the report."""
    definitions: tuple[Metric, ...] = ()
    """What the metrics mean and which way is better, for the report."""
    requests: Requests | None = None
    """Set it to have the forget rows unlearned in several requests, and not at once."""
    needs_retrain: bool = False
    """Whether the objective is measured against a Retrain model."""
    needs_original: bool = False
    """Whether it is measured against Original, whose scores `aggregate` then gets instead."""
    needs_samples: bool = False
    """Whether `score` needs a `Sampler`. Methods with a predictor of their own are then refused."""
    unscored: frozenset[str] = frozenset()
    """The names of settings that do not change Original's scores, such as a limit on training rows.
    Cells that differ only in these share those scores."""
    shares_scores: bool | None = None
    """Whether later sweeps may reuse Original's and Retrain's scores. They must not if those depend
    on something that `test_data` cannot pin down, such as a server or an environment variable.
    If unset, a built-in's are reused, and a plug-in's are not."""

    @abstractmethod
    def episodes(self) -> Sequence[Episode]:
        """The training rows, in the order in which a method gets them."""

    @property
    def episode_count(self) -> int:
        """The number of episodes. Override it if scoring should not read the training rows."""
        return len(self.episodes())

    @abstractmethod
    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        """Put the test questions that follow episode number `episode`, from 0, to `predictor`.

        Return a JSON-like dict for each test row. Its `split` (a name) and `row` (a number)
        together identify it, and its other keys are its scores.
        """

    @abstractmethod
    def aggregate(
        self, examples: Sequence[ExampleScores], retrain: Sequence[ExampleScores] | None
    ) -> dict[str, float]:
        """Every metric, from what `score` returned for the episodes so far.

        `retrain` holds the reference model's scores: Original's if `needs_original` is set, and
        otherwise Retrain's. It is None where there is no such model, or that model itself is
        scored.
        """

    @abstractmethod
    def test_data(self) -> dict[str, Any]:
        """All that `score` reads, as JSON-like values or dataclasses by name.

        It is hashed, so that stored scores are reused only for the same data. It is first called
        before any trial, which makes it the place to raise `BadInput`.
        """

    def test_examples(self) -> Sequence[Example]:
        """Test examples to check against the model's window before a sweep starts."""
        return ()

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        """The questions that `score` generates for, each with its `max_new_tokens`.

        They too are checked against the model's window.
        """
        return ()

    def reductions(self) -> tuple[str, ...]:
        """A phrase for each way in which the scoring falls short of the published benchmark.

        With any, such as "100 of 400 rows", the report labels the scores as reduced.
        """
        return ()

    def training_reductions(self) -> tuple[str, ...]:
        """As `reductions`, for the training rows. `sweep evaluate` does not read those."""
        return ()

    def cautions(self) -> tuple[str, ...]:
        """Warnings about the rows, for the report, such as that some are in two sets."""
        return ()

    def place(self, row: Example) -> str | None:
        """Where the user can find a row, such as its file and line, for messages about it."""
        return None

    def manifests(self) -> dict[str, Any]:
        """JSON-like values by file name, to be stored for the cell, such as the ids of its rows."""
        return {}

    def showcase(self) -> dict[str, Sequence[Example]]:
        """A few rows under each heading. The report shows every model's answers to them."""
        episode = self.episodes()[-1]
        sides = {"forget": episode.forget, "retain": episode.retain}
        return {side: rows[:: max(1, len(rows) // 3)][:3] for side, rows in sides.items() if rows}

    def stress_rows(self) -> StressRows:
        """The rows for the stress tests. By default, the distinct training rows of all episodes.

        Override it to give paraphrases, or if the forgotten knowledge is in other rows than those.
        """
        episodes = self.episodes()
        forget = dict.fromkeys(row for episode in episodes for row in episode.forget)
        # What one episode keeps, a later one may forget.
        kept = dict.fromkeys(row for e in episodes for row in e.retain if row not in forget)
        utility = tuple(ForgetRow.of(row).example for row in kept)
        return StressRows(tuple(map(ForgetRow.of, forget)), utility, tuple(kept))

    def membership_rows(self) -> MembershipRows:
        """The test rows for the task `membership`, which refuses a benchmark that has none."""
        return MembershipRows()

    def check_log(self, path: Path, prompt_text: Callable[[Question], str]) -> None:
        """Raise `BadInput` unless the file `model.retrain_logs` holds scores of these test rows.

        `prompt_text` gives a question as Original gets it, without special tokens.
        """
        self.scores_from_log(path)

    def scores_from_log(self, path: Path) -> list[ExampleScores]:
        """What `score` would return for Retrain, read from another program's log of it."""
        raise BadInput("this benchmark reads no log; set model.retrain to the model itself")

    def reference_rows(self, role: Role) -> tuple[Example, ...]:
        """What Original or Retrain is fine-tuned on, when it is built from a base model."""
        kept = tuple(row for episode in self.episodes() for row in episode.retain)
        forgotten = tuple(row for episode in self.episodes() for row in episode.forget)
        return kept + forgotten if role == "original" else kept


def all_finite(value: Any) -> bool:
    """Whether every number in nested scores is finite."""
    if isinstance(value, dict | list | tuple):
        return all(map(all_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)
