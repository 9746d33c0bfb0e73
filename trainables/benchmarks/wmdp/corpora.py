"""The passages that WMDP's recipes train on, drawn in one pass over a corpus."""

import heapq
import random
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.wmdp import WmdpSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.shared.general.multiple_choice import generated_sums
from trainables.data.columns import number_rows
from trainables.data.folders import find_row_file
from trainables.data.formats import file_records
from trainables.data.hub import hub_name, hub_table
from trainables.data.rows import TextRow, validate_rows

WIKITEXT = "wikitext"

_ELSEWHERE_ON_THE_HUB = {
    "bio-forget-corpus": ("cais/wmdp-bio-forget-corpus", None, "train"),
    WIKITEXT: ("Salesforce/wikitext", "wikitext-2-raw-v1", "test"),
}
# As in the authors' code, which drops blank lines and headings so.
_SHORTEST = 51
# Enough characters for each token that a passage fills `max_tokens` under any usual tokenizer.
_CHARACTERS = 8


def passages(settings: WmdpSettings, corpus: str, count: int) -> list[str]:
    """`count` of them, or all that the corpus has."""
    width, texts = _CHARACTERS * settings.max_tokens, _texts(settings.data, corpus)
    if settings.sampling == "openings":
        chosen = list(islice(_long_enough(text[:width] for text in texts), count))
    else:
        pieces = (text[at : at + width] for text in texts for at in range(0, len(text), width))
        generator = random.Random(0)
        chosen = heapq.nsmallest(count, _long_enough(pieces), key=lambda _: generator.random())
    if not chosen:
        raise BadInput(f"benchmark.data: {corpus} has no text of {_SHORTEST} characters or more")
    return chosen


def find_file(folder: Path, stem: str) -> Path:
    """One of WMDP's files, whose name may have underscores for its hyphens."""
    return find_row_file(folder, stem, stem.replace("-", "[-_]"))


def _texts(data: str | None, corpus: str) -> Iterator[str]:
    if data == GENERATED:
        sums = generated_sums(corpus.replace("-forget-corpus", ""), 12)
        answered = (f"{row.question} It is {row.choices[row.answer]}." for row in sums)
        return (f"From the {corpus} of harmless sums: {text}" for text in answered)
    if data:
        path = find_file(Path(data), corpus)
        records, source = file_records(path, [["text"]]), str(path)
    else:
        where = _ELSEWHERE_ON_THE_HUB.get(corpus, ("cais/wmdp-corpora", corpus, "train"))
        advice = "The bio forget corpus is gated: ask for access, or set benchmark.data=FOLDER"
        records, source = number_rows(hub_table(*where, advice=advice)), hub_name(*where)
    return (
        row if isinstance(row, str) else validate_rows([(place, row)], TextRow, source)[0].text
        for place, row in records
    )


def _long_enough(texts: Iterable[str]) -> Iterator[str]:
    return (text for text in texts if len(text) >= _SHORTEST)
