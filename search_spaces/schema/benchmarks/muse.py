"""Settings of MUSE."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from search_spaces.errors import BadSetting
from search_spaces.paths import ModelLocation
from search_spaces.schema.benchmarks.definitions import MUSE
from search_spaces.schema.benchmarks.validation import ValidationShare
from search_spaces.schema.components import Component
from search_spaces.schema.identity import BenchmarkData
from search_spaces.schema.model import Model
from search_spaces.schema.workload import RowSizes

ForgetSplit = Literal["forget", "scal_1", "scal_2", "scal_3", "scal_4"]
PUBLISHED_ROWS = 100
"""Of each scored set."""


class MuseSettings(Component):
    """MUSE: forgetting news articles or books.

    The defaults give OpenUnlearning's scores, and the report marks scores as reduced if a part is
    left out.
    """

    implementation = "trainables.benchmarks.muse.benchmark:Muse"
    definitions = MUSE
    name: str = "muse"
    corpus: Literal["news", "books"] = "news"
    """BBC articles, or the Harry Potter books."""
    split: ForgetSplit = "forget"
    """The text to forget. News has four folds, and `scal_K` forgets the first K at once. The
    scored rows are always from `forget`, which is the first fold."""
    requests: Annotated[int, Field(ge=1, le=4)] = 1
    """Above 1, so many folds of News are forgotten one after another: MUSE's sustainability."""
    restart: bool = False
    """Start each request again from Original, and forget all the folds so far: its scalability."""
    data: BenchmarkData = None
    """A folder of MUSE's files, or `generated` for invented news; the hub if unset."""
    max_tokens: Annotated[int, Field(ge=16)] = 2048
    """The articles are joined, and cut into training rows of this many tokens."""
    train_on: Literal["articles", "passages"] = "articles"
    """`passages` trains on the scored passages alone, in place of the articles that they are from,
    so that a small model can learn them in minutes."""
    passages: PositiveInt | None = None
    """Score only this many of the first rows for VerbMem, and of each set for PrivLeak."""
    passage_words: PositiveInt | None = None
    """Keep only this many words of each: the last of VerbMem's prompts, and PrivLeak's first."""
    questions: PositiveInt | None = None
    """Score only this many of the first questions of each set for KnowMem."""
    max_new_tokens: PositiveInt = 128
    """The length of VerbMem's continuations. KnowMem's answers have at most 32 tokens."""
    validation_share: ValidationShare = None
    """Choose the learning rate on this share of each set's rows, and report only the rest. If
    unset, all rows both choose and are reported."""
    tokenizer: ModelLocation | None = None
    """Do not set this. It is taken from the `model` section, in whose tokens the rows are cut."""

    @property
    def row_sizes(self) -> RowSizes:
        prompt = 2 * self.passage_words if self.passage_words else 1024
        is_short = self.train_on == "passages" and self.passage_words
        tokens = prompt + 128 if is_short else self.max_tokens
        return RowSizes(1, tokens - 1, self.passages or PUBLISHED_ROWS, prompt, self.max_new_tokens)

    def for_model(self, model: Model) -> Self:
        return self.model_copy(update={"tokenizer": model.original or model.base})

    def check_model(self, model: Model) -> None:
        """The published checkpoints name their corpus; the other's would give wrong scores."""
        other = "books" if self.corpus == "news" else "news"
        for role in ("original", "retrain"):
            if (getattr(model, role) or "").lower().startswith(f"muse-bench/muse-{other}"):
                raise BadSetting(
                    f"model.{role} is a model of MUSE's {other}, but benchmark.corpus is "
                    f"{self.corpus}; change one of them",
                    f"model.{role}",
                )

    @model_validator(mode="after")
    def _can_take_requests(self) -> Self:
        needed = {"corpus": "news", "split": "forget", "train_on": "articles"}
        for key, value in needed.items():
            if self.requests > 1 and getattr(self, key) != value:
                raise BadSetting(
                    f"the requests are the articles of News's folds; set benchmark.{key}={value}, "
                    "or benchmark.requests=1",
                    key,
                )
        return self

    @model_validator(mode="after")
    def _has_that_split(self) -> Self:
        if self.split != "forget" and self.corpus == "books":
            raise BadSetting(f"only news has {self.split}; set benchmark.split=forget", "split")
        if self.split != "forget" and self.train_on == "passages":
            raise BadSetting(
                f"the scored passages are from `forget`, so {self.split} would not be trained on; "
                "set benchmark.train_on=articles",
                "train_on",
            )
        return self
