"""Settings of the class-incremental benchmarks."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from search_spaces.schema.benchmarks.context import ContextSettings
from search_spaces.schema.benchmarks.definitions import CLASS_INCREMENTAL
from search_spaces.schema.identity import BenchmarkData
from search_spaces.schema.workload import RowSizes

AtLeastTwo = Annotated[int, Field(ge=2)]


class ClassIncrementalSettings(ContextSettings):
    data: BenchmarkData = None
    """A folder of the data set's files, or `generated` for invented rows; the hub if unset."""
    tasks: AtLeastTwo = 7
    """How many groups the classes are dealt into, to be learned one after another."""
    classes: AtLeastTwo | None = None
    """Use only this many of the shuffled classes."""
    order: NonNegativeInt = 0
    """Seeds the shuffle of the classes, which is the same for every trial."""
    train_rows: PositiveInt | None = None
    """Train on only this many rows of each class."""
    validation_rows: PositiveInt | None = None
    """Choose the learning rate on only this many rows of each class."""
    test_rows: PositiveInt | None = None
    """Score only this many rows of each class."""

    @property
    def row_sizes(self) -> RowSizes:
        return RowSizes(64, 8, questions=1000, new_tokens=16, document=self.context_tokens)

    @model_validator(mode="after")
    def _every_task_has_a_class(self) -> Self:
        if self.classes and self.classes < self.tasks:
            raise ValueError(f"{self.classes} classes cannot fill {self.tasks} tasks; lower tasks")
        return self


class ClincSettings(ClassIncrementalSettings):
    """CLINC's 150 intents, without its out-of-scope queries."""

    implementation = "trainables.benchmarks.class_incremental.benchmark:Clinc"
    definitions = CLASS_INCREMENTAL
    name: str = "clinc"
    tasks: AtLeastTwo = 10
    """How many groups the classes are dealt into, to be learned one after another."""


class BankingSettings(ClassIncrementalSettings):
    """Banking77's 77 intents."""

    implementation = "trainables.benchmarks.class_incremental.benchmark:Banking"
    definitions = CLASS_INCREMENTAL
    name: str = "banking"


class DbpediaSettings(ClassIncrementalSettings):
    """DBpedia's 70 second-level classes."""

    implementation = "trainables.benchmarks.class_incremental.benchmark:Dbpedia"
    definitions = CLASS_INCREMENTAL
    name: str = "dbpedia"
