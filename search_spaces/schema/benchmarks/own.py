"""Settings of the benchmark made of a user's own files."""

from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, NonNegativeInt, PositiveInt, Tag

from search_spaces.paths import Location
from search_spaces.schema.benchmarks.definitions import OWN
from search_spaces.schema.benchmarks.requests import MAX_REQUESTS, RequestCount
from search_spaces.schema.benchmarks.validation import ValidationShare
from search_spaces.schema.components import Component
from search_spaces.schema.model import Model
from search_spaces.schema.settings import Settings

Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]


class HubDataset(Settings):
    dataset: Name
    """The dataset's id on the Hugging Face hub."""
    config: Name | None = None
    """The name of its subset."""
    split: Name = "train"
    """Its split, or a slice of one, such as `train[:500]`."""
    revision: Name | None = None
    """A commit, branch or tag."""


RowSet = Annotated[
    Annotated[Name, Location.DATA, Tag("<file>")] | Annotated[HubDataset, Tag("<hub>")],
    Discriminator(lambda value: "<hub>" if isinstance(value, dict | HubDataset) else "<file>"),
]
RowSets = Annotated[
    Annotated[RowSet, Tag("<one>")]
    | Annotated[tuple[RowSet, ...], Field(min_length=1, max_length=MAX_REQUESTS), Tag("<list>")],
    Discriminator(lambda value: "<list>" if isinstance(value, list | tuple) else "<one>"),
]


class OwnColumns(Settings):
    """Your names for the columns.

    Once you name any, only the kinds of row that you name are read.
    """

    question: Name | None = None
    """The column of questions, in question-answer pairs."""
    answer: Name | None = None
    """The column of their answers."""
    messages: Name | None = None
    """The column of chats, each a list of messages."""
    text: Name | None = None
    """The column of plain text."""
    group: Name | None = None
    """The column of a row's author, article or other group, which `validation_share` keeps on one
    side. It names no kind of row."""
    paraphrase: Name | None = None
    """The column of each forget question in other words, for the stress test `paraphrase`. By
    default it is `paraphrased_question`, if there is one. It names no kind of row."""


class OwnSettings(Component):
    """Your own rows: question-answer pairs, chats or plain text."""

    implementation = "trainables.benchmarks.own.benchmark:Own"
    definitions = OWN
    name: str = "own"
    forget: RowSets
    """The rows to forget: a file, such as JSON lines, CSV, Excel or text, or a hub dataset. A list
    of these gives deletion requests, in their order."""
    retain: RowSet
    """The rows to keep."""
    holdout: RowSet | None = None
    """Rows like the forget rows that no model was trained on, for membership inference."""
    columns: OwnColumns = OwnColumns()
    against: Literal["auto", "original", "retrain"] = "auto"
    """The model that scores are relative to. `auto` is Retrain if that is given or can be built,
    and otherwise Original."""
    max_tokens: Annotated[int, Field(ge=2)] = 512
    """Plain text that is longer is split into pieces of this length, which are all trained on and
    scored."""
    score_rows: PositiveInt = 1000
    """A larger set is scored on a fixed random sample of this many rows. All its rows are still
    trained on."""
    max_new_tokens: NonNegativeInt = 0
    """The longest generated answer. At 0 nothing is generated, so there is no ROUGE score."""
    requests: RequestCount | None = None
    """The sets of `forget` are forgotten in this many requests, one after another; if unset, one
    for each set. At 1 they are forgotten at once."""
    restart: bool = False
    """Start each request again from Original, and forget all the rows so far."""
    validation_share: ValidationShare = None
    """Choose the learning rate on this share of each set's scored rows, or of their groups, and
    report only the rest. If unset, all rows both choose and are reported."""

    @property
    def forget_sets(self) -> tuple[str | HubDataset, ...]:
        return self.forget if isinstance(self.forget, tuple) else (self.forget,)

    def for_model(self, model: Model) -> Self:
        against = "retrain" if model.retrain or model.base else "original"
        return self.model_copy(update={"against": against}) if self.against == "auto" else self
