"""Settings of the benchmark made of a user's own files."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Discriminator, Field, NonNegativeInt, PositiveInt, Tag

from search_spaces.model import Model
from search_spaces.settings import Component, Settings

Name = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]


class HubSet(Settings):
    dataset: Name
    """Its id on the Hugging Face hub."""
    config: Name | None = None
    """Its subset."""
    split: Name = "train"
    """May be a slice, such as `train[:500]`."""
    revision: Name | None = None
    """A commit, branch or tag."""


def _form(given: Any) -> str:
    return "<hub>" if isinstance(given, dict | HubSet) else "<file>"


RowSet = Annotated[
    Annotated[Name, Tag("<file>")] | Annotated[HubSet, Tag("<hub>")], Discriminator(_form)
]


class OwnColumns(Settings):
    """The column that holds each field. Once any is named, only the kinds named are read."""

    question: Name | None = None
    answer: Name | None = None
    messages: Name | None = None
    text: Name | None = None


class Own(Component):
    """Your own rows: question-answer pairs, chats or plain text."""

    implementation: ClassVar[str] = "trainables.benchmarks.own.benchmark:Own"
    name: Literal["own"] = "own"
    forget: RowSet
    """The rows to forget: a file, such as JSON lines, CSV, Excel or text, or a hub dataset."""
    retain: RowSet
    """The rows to keep."""
    holdout: RowSet | None = None
    """Rows like the forget rows that no model was trained on, for membership inference."""
    columns: OwnColumns = OwnColumns()
    against: Literal["auto", "original", "retrain"] = "auto"
    """The model that scores are relative to. `auto`: Retrain, if it is given or can be built."""
    max_tokens: Annotated[int, Field(ge=2)] = 512
    """Longer plain text is trained and scored whole, in pieces of this length."""
    score_rows: PositiveInt = 1000
    """Of a larger set, a fixed random sample of this size is scored. All of it is trained on."""
    max_new_tokens: NonNegativeInt = 0
    """Longest generated answer; 0 leaves out generation, and ROUGE with it."""

    def for_model(self, model: Model) -> Self:
        against = "retrain" if model.retrain or model.base else "original"
        return self.model_copy(update={"against": against}) if self.against == "auto" else self


BENCHMARKS: tuple[type[Component], ...] = (Own,)
