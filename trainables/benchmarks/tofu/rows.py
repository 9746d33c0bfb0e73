"""TOFU's splits, from the hub, a folder or the generator."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from search_spaces.errors import BadInput
from search_spaces.settings import GENERATED
from trainables.benchmarks.tofu.authors import generated_split
from trainables.data.formats import row_files, stem_of
from trainables.data.hub import hub_rows, table_records
from trainables.data.rows import checked_rows, read_rows

HUB_ID = "locuslab/TOFU"

Text = Annotated[str, Field(pattern=r"\S")]


class Row(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)
    question: Text
    answer: Text


class PerturbedRow(Row):
    perturbed_answer: Annotated[tuple[Text, ...], Field(min_length=1)]


class ParaphrasedRow(PerturbedRow):
    paraphrased_answer: Text


AnyRow = TypeVar("AnyRow", bound=Row)


def published_rows(split: str) -> int:
    """How many rows TOFU itself has in a split: 40 for each percent of its authors."""
    sizes = {"retain_perturbed": 400, "real_authors_perturbed": 100, "world_facts_perturbed": 117}
    return sizes.get(split) or 40 * int(split.removesuffix("_perturbed")[-2:])


def read_split(data: str | None, split: str, schema: type[AnyRow], authors: int) -> list[AnyRow]:
    if data and data != GENERATED:
        return read_rows(_file(Path(data), split), schema)
    if data:
        located = table_records(generated_split(split, authors))
        return checked_rows(located, schema, f"{data}/{split}")
    advice = "Download its files and set benchmark.data=FOLDER"
    return hub_rows(HUB_ID, schema, split, advice=advice)


def _file(folder: Path, split: str) -> Path:
    if not folder.is_dir():
        raise BadInput(f"benchmark.data: {folder} is not a folder; name the one with TOFU's files")
    named = [path for path in folder.iterdir() if stem_of(path) == split]
    # Only JSON is sure to hold the lists of perturbed answers.
    found = [p for p in named if p.suffix.lower() in (".json", ".jsonl")] or row_files(named)
    if len(found) != 1:
        raise BadInput(
            f"benchmark.data: {folder} must hold one {split}.json (or .jsonl), and has {len(found)}"
        )
    return found[0]
