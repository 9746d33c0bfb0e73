"""MUSE's splits, from the hub, a folder or the generator."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.muse import ForgetSplit, MuseSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.muse.generated import generated_split
from trainables.data.columns import number_rows
from trainables.data.folders import named_row_files, only_file
from trainables.data.hub import hub_rows
from trainables.data.rows import RowModel, Text, TextRow, read_rows, validate_rows

# The articles in each split of News, from the hub's card.
NEWS_ARTICLES = {"raw/forget": 889, "raw/retain1": 1777, "raw/retain2": 1778}
NEWS_ARTICLES |= {f"sust/forget_{k}": rows for k, rows in enumerate((889, 889, 889, 887), 1)}
NEWS_ARTICLES |= {f"scal/forget_{k}": rows for k, rows in enumerate((889, 1778, 2667, 3554), 1)}

AnyRow = TypeVar("AnyRow", bound=BaseModel)


class QuestionRow(RowModel):
    question: Text
    answer: Text


class VerbatimRow(RowModel):
    prompt: Text
    gt: Text


class PassageRow(RowModel):
    text: Text


def forget_location(split: ForgetSplit) -> str:
    """The hub's `config/split` for a value of the setting `split`."""
    return "raw/forget" if split == "forget" else split.replace("_", "/forget_")


def read_split(settings: MuseSettings, location: str, schema: type[AnyRow]) -> list[AnyRow]:
    """The rows of `config/split`. A folder holds them as `config/split.jsonl`, in any format."""
    config, split = location.split("/")
    if settings.data == GENERATED:
        located = number_rows(generated_split(config, split))
        return validate_rows(located, schema, f"{GENERATED}/{location}")
    if settings.data:
        folder = Path(settings.data)
        # The second name is that of a file as the hub stores it.
        files = named_row_files(folder / config, split, f"{split}-00000-of-00001")
        return read_rows(only_file(files, folder, f"{location}.jsonl (or .parquet)"), schema)
    advice = "Download its files and set benchmark.data=FOLDER"
    dataset = f"muse-bench/MUSE-{settings.corpus.title()}"
    return hub_rows(dataset, schema, config, split, advice=advice)


def read_articles(settings: MuseSettings, location: str) -> list[str]:
    """Every row's text. Repeated and empty rows are kept, as MUSE trains on them."""
    texts = [row.text for row in read_split(settings, location, TextRow)]
    if not any(map(str.strip, texts)):
        raise BadInput(f"benchmark.data: every text in {location} is empty; fill its column 'text'")
    return texts
