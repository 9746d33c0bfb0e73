"""Settings of learning to translate new languages."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from search_spaces.schema.benchmarks.context import ContextSettings
from search_spaces.schema.benchmarks.definitions import TRANSLATION
from search_spaces.schema.identity import BenchmarkData
from search_spaces.schema.settings import GENERATED, OneOrMore
from search_spaces.schema.workload import RowSizes

LanguageName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]


class TranslationSettings(ContextSettings):
    """New languages, one after another, scored by ChRF."""

    implementation = "trainables.benchmarks.translation.benchmark:Translation"
    definitions = TRANSLATION
    name: str = "translation"
    data: BenchmarkData = None
    """A folder with a folder for each language, or `generated` for invented languages."""
    languages: OneOrMore[LanguageName] | None = None
    """The languages, in the order in which they are learned. If unset, `manchu` and `kalamang`, or
    two invented ones."""
    learning: Literal["sequential", "separate"] = "sequential"
    """`sequential` learns each language on top of the last. `separate` starts each from the
    starting model."""
    direction: Literal["to_english", "from_english"] = "to_english"
    """Which way the sentences are translated."""
    grammar: bool = True
    """Whether a language's grammar, if it has one, is learned before its sentence pairs."""
    train_rows: PositiveInt | None = None
    """Train on only this many of the first rows of each language."""
    test_rows: PositiveInt | None = None
    """Score only this many of the first rows of each language."""
    validation_rows: PositiveInt = 50
    """The rows that choose the learning rate: the first of a language's validation file or, without
    one, up to a fifth of its training rows."""
    max_new_tokens: PositiveInt = 128
    """The longest generated translation."""
    seed: NonNegativeInt = 0
    """Chooses the validation rows, and invents the generated languages."""

    @property
    def row_sizes(self) -> RowSizes:
        return RowSizes(
            64, 256, questions=200, new_tokens=self.max_new_tokens, document=self.context_tokens
        )

    @property
    def language_names(self) -> tuple[str, ...]:
        default = ("invented_a", "invented_b") if self.data == GENERATED else ("manchu", "kalamang")
        return self.languages or default

    @model_validator(mode="after")
    def _has_no_repeats(self) -> Self:
        if len(set(self.language_names)) < len(self.language_names):
            raise ValueError("a language is repeated; give it once")
        return self
