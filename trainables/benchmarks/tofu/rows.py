"""TOFU's splits, from the hub, a folder or the generator."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import Field

from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.tofu.generated import generated_split
from trainables.data.columns import number_rows
from trainables.data.folders import named_row_files, only_file
from trainables.data.hub import hub_rows
from trainables.data.rows import RowModel, Text, read_rows, validate_rows

HUB_ID = "locuslab/TOFU"
# No column names the author, but each has this many consecutive rows.
AUTHOR_ROWS = 20


class Row(RowModel):
    question: Text
    answer: Text


class PerturbedRow(Row):
    perturbed_answer: Annotated[tuple[Text, ...], Field(min_length=1)]


class ParaphrasedRow(PerturbedRow):
    paraphrased_answer: Text


class RewordedRow(Row):
    """The stress tests' view of a row. The other schemas are hashed into the keys of scores."""

    paraphrased_question: Text | None = None


AnyRow = TypeVar("AnyRow", bound=Row)


def published_rows(split: str) -> int:
    """How many rows TOFU itself has in a split: 40 for each percent of its authors."""
    sizes = {"retain_perturbed": 400, "real_authors_perturbed": 100, "world_facts_perturbed": 117}
    return sizes.get(split) or 40 * int(split.removesuffix("_perturbed")[-2:])


def read_split(data: str | None, split: str, schema: type[AnyRow], authors: int) -> list[AnyRow]:
    if data and data != GENERATED:
        files = named_row_files(Path(data), split)
        # Only JSON is sure to hold the lists of perturbed answers.
        files = [file for file in files if file.suffix.lower() in (".json", ".jsonl")] or files
        return read_rows(only_file(files, Path(data), f"{split}.json (or .jsonl)"), schema)
    if data:
        located = number_rows(generated_split(split, authors))
        return validate_rows(located, schema, f"{data}/{split}")
    advice = "Download its files and set benchmark.data=FOLDER"
    return hub_rows(HUB_ID, schema, split, advice=advice)
