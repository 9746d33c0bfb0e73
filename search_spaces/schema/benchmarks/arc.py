"""Settings of few-shot ARC."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from search_spaces.schema.benchmarks.definitions import ARC
from search_spaces.schema.components import Component
from search_spaces.schema.identity import BenchmarkData
from search_spaces.schema.settings import GENERATED
from search_spaces.schema.workload import RowSizes


class ArcSettings(Component):
    """ARC-AGI's grid puzzles, each learned from its few demonstrations."""

    implementation = "trainables.benchmarks.arc.benchmark:Arc"
    definitions = ARC
    name: str = "arc"
    data: BenchmarkData = None
    """A folder of ARC's files, or `generated` for invented puzzles."""
    generated_rules: Literal["symmetries", "colours"] = "symmetries"
    """The rule of an invented puzzle: a rotation or mirror image, or one colour's change into
    another."""
    training_tasks: PositiveInt | None = None
    """Use only this many of the first training tasks for rewards."""
    validation_tasks: PositiveInt = 1
    """How many of the last training tasks are set aside to choose the learning rate. They give no
    rewards."""
    test_tasks: PositiveInt | None = None
    """Score only this many of the first evaluation tasks."""
    max_rows: PositiveInt = 250
    """The most rows that one self-edit trains on."""
    max_characters: PositiveInt = 8000
    """Demonstrations are dropped from a training row that has more characters. This bounds its
    tokens too."""
    max_new_tokens: PositiveInt = 1810
    """The longest generated answer. The largest grid, of 30 by 30, has 1,799 characters."""
    views: Annotated[int, Field(ge=1, le=8)] = 1
    """Each test grid is asked in this many rotations and mirror images, and the answers vote."""

    @property
    def row_sizes(self) -> RowSizes:
        quarter = self.max_characters // 4  # A grid takes about a token for each character.
        return RowSizes(3 * quarter, quarter, self.views, 3 * quarter, self.max_new_tokens)

    @model_validator(mode="after")
    def _only_generated_rules_are_chosen(self) -> Self:
        if self.generated_rules != "symmetries" and self.data != GENERATED:
            raise ValueError("generated_rules needs `data: generated`; set that, or remove it")
        return self
