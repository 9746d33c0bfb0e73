"""What the tests of general ability have in common: where their rows come from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

from search_spaces.schema.benchmarks.general import RowSource
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.sample import Sample, Values
from trainables.benchmarks.shared.validation import GroupedSet
from trainables.data.folders import only_file, visible_files
from trainables.data.hub import hub_rows
from trainables.data.rows import read_rows
from trainables.interfaces import Example, ExampleScores, Predictor

Row = TypeVar("Row")


class Ability(ABC, Generic[Row]):
    """A test of general ability, such as MMLU, which a benchmark or a method runs as a part.

    A subclass says where its rows are stored, converts them, and scores them. Building one and
    asking it for metrics read no data.
    """

    title: str
    split: str
    """The hub's name for the split that is scored."""
    published_rows: int
    """How many rows that split has."""
    hub_dataset: tuple[str, str | None]
    """Its id on the hub, and its subset."""
    file_patterns: tuple[str, ...]
    """Globs for its file in a folder. The first that matches any file counts."""
    schema: type[BaseModel]
    """A row as it is stored, which `_convert` turns into a `Row`."""

    def __init__(self, source: RowSource) -> None:
        self.source = source

    @cached_property
    def rows(self) -> list[Row]:
        """All that `score` reads."""
        if (data := self.source.data) == GENERATED:
            stored = self._generate()
        elif data:
            stored = self._read(self._find(Path(data)))
        else:
            dataset, config = self.hub_dataset
            advice = f"Download {self.title}, and name its file or folder as that part's `data`"
            stored = hub_rows(dataset, self.schema, config, self.split, advice=advice)
        return self._limit(list(map(self._convert, stored)))

    @abstractmethod
    def score(self, predictor: Predictor) -> list[ExampleScores]: ...

    @abstractmethod
    def metrics(self, sample: Sample) -> dict[str, Values]: ...

    @abstractmethod
    def grouped_set(self) -> GroupedSet:
        """Its rows, for a benchmark that splits them into validation and test rows."""

    def test_examples(self) -> Sequence[Example]:
        """The examples that must fit the model's window."""
        return ()

    def reductions(self) -> tuple[str, ...]:
        if self.source.data == GENERATED:
            return (f"generated rows, not {self.title}'s",)
        if len(self.rows) == self.published_rows:
            return ()
        return (f"{len(self.rows)} of {self.title}'s {self.published_rows} rows",)

    @abstractmethod
    def _generate(self) -> list[Any]:
        """Invented rows of `schema`."""

    @abstractmethod
    def _convert(self, row: Any) -> Row: ...

    def _find(self, path: Path) -> Path:
        if path.is_file():
            return path
        matches = (visible_files(path, pattern) for pattern in self.file_patterns)
        wanted = " or ".join(self.file_patterns)
        return only_file(next(filter(None, matches), []), path, wanted, self.title)

    def _read(self, file: Path) -> list[Any]:
        return read_rows(file, self.schema)

    def _limit(self, rows: list[Row]) -> list[Row]:
        return rows[: self.source.rows]
