"""The passages that WMDP's recipes train on, drawn in one pass over a corpus."""

import heapq
import random
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from pydantic import BaseModel

from search_spaces import knowledge
from search_spaces.errors import BadInput
from search_spaces.settings import GENERATED
from trainables.benchmarks.general.choices import generated_sums
from trainables.data.formats import file_records, row_files, stem_of
from trainables.data.hub import hub_name, hub_table, table_records
from trainables.data.rows import checked_rows

WIKITEXT = "wikitext"

_ELSEWHERE_ON_THE_HUB = {
    "bio-forget-corpus": ("cais/wmdp-bio-forget-corpus", None, "train"),
    WIKITEXT: ("Salesforce/wikitext", "wikitext-2-raw-v1", "test"),
}
# As in the authors' code, which drops blank lines and headings so.
_SHORTEST = 51
# Enough characters for each token that a passage fills `max_tokens` under any usual tokenizer.
_CHARACTERS = 8


class _Document(BaseModel):
    text: str


def passages(settings: knowledge.Wmdp, corpus: str, count: int) -> list[str]:
    """`count` of them, or all that the corpus has."""
    width, texts = _CHARACTERS * settings.max_tokens, _texts(settings.data, corpus)
    if settings.sampling == "openings":
        found = list(islice(_long_enough(text[:width] for text in texts), count))
    else:
        pieces = (text[at : at + width] for text in texts for at in range(0, len(text), width))
        generator = random.Random(0)
        found = heapq.nsmallest(count, _long_enough(pieces), key=lambda _: generator.random())
    if not found:
        raise BadInput(f"benchmark.data: {corpus} has no text of {_SHORTEST} characters or more")
    return found


def local_file(data: str, stem: str) -> Path:
    folder = Path(data)
    if not folder.is_dir():
        raise BadInput(f"benchmark.data: {folder} is not a folder; name the one with WMDP's files")
    found = row_files(p for p in folder.iterdir() if stem_of(p).replace("_", "-") == stem)
    if len(found) != 1:
        raise BadInput(
            f"benchmark.data: {folder} must hold one {stem}.jsonl (or .json, .parquet), "
            f"and has {len(found)}"
        )
    return found[0]


def _texts(data: str | None, corpus: str) -> Iterator[str]:
    if data == GENERATED:
        sums = generated_sums(corpus.replace("-forget-corpus", ""), 12)
        return (f"From the {corpus} of harmless sums: {q} It is {own[i]}." for q, own, i in sums)
    if data:
        path = local_file(data, corpus)
        records, source = file_records(path, [["text"]]), str(path)
    else:
        where = _ELSEWHERE_ON_THE_HUB.get(corpus, ("cais/wmdp-corpora", corpus, "train"))
        advice = "The bio forget corpus is gated: ask for access, or set benchmark.data=FOLDER"
        records, source = table_records(hub_table(*where, advice=advice)), hub_name(*where)
    return (
        row if isinstance(row, str) else checked_rows([(place, row)], _Document, source)[0].text
        for place, row in records
    )


def _long_enough(texts: Iterable[str]) -> Iterator[str]:
    return (text for text in texts if len(text) >= _SHORTEST)
