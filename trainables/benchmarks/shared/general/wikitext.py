"""Word perplexity on WikiText-2's test articles (arXiv 1609.07843)."""

import re
from pathlib import Path

import numpy as np
from pydantic import AliasChoices, BaseModel, Field

from search_spaces.errors import BadInput
from trainables.benchmarks.sample import Sample, Values
from trainables.benchmarks.shared.general.ability import Ability
from trainables.benchmarks.shared.general.multiple_choice import generated_sums
from trainables.benchmarks.shared.validation import GroupedSet, numbered
from trainables.data.readers.text import read_text
from trainables.interfaces import ExampleScores, Predictor, Rolling

# WikiText's spaced tokens are closed up as lm-eval closes them; the order matters.
_SPACED = {
    "s '": "s'",
    **{f" @{mark}@ ": mark for mark in "-,."},
    **{f" {mark} ": f"{mark} " for mark in ":;.!?,"},
}
_BRACKETS = ("()", "[]", "{}", '""', "''")
_LEFT_OVER = {
    **{" ".join("=" * depth): "=" * depth for depth in (4, 3, 2)},
    **{" ° ": "°", " \n": "\n", "\n ": "\n", " N ": " 1 ", " 's": "'s"},
}
_TITLE = re.compile(r"^(?= *= (?!= ).* = *$)", re.MULTILINE)


class _Row(BaseModel):
    """A whole article, or one line."""

    text: str = Field(validation_alias=AliasChoices("page", "text"))


class WikiText(Ability[str]):
    title = "WikiText-2"
    split, published_rows = "test", 62
    hub_dataset = ("EleutherAI/wikitext_document_level", "wikitext-2-raw-v1")
    file_patterns, schema = ("wiki.test.*", "*test[.-]*"), _Row

    def score(self, predictor: Predictor) -> list[ExampleScores]:
        scored = predictor.score([Rolling("", detokenize(page)) for page in self.rows])
        return [
            {
                "split": "wikitext",
                "row": row,
                "nll": float(-scores.logprobs.sum()),
                # As in lm-eval, space at either end of the page counts as a word.
                "words": len(re.split(r"\s+", page)),
            }
            for row, (page, scores) in enumerate(zip(self.rows, scored, strict=True))
        ]

    def metrics(self, sample: Sample) -> dict[str, Values]:
        per_word = sample.total("wikitext", "nll") / sample.total("wikitext", "words")
        return {"wikitext_word_perplexity": np.exp(per_word)}

    def grouped_set(self) -> GroupedSet:
        articles = numbered(("wikitext", page) for page in self.rows)
        return GroupedSet(self.title, "article", articles, "raise its `rows`")

    def _generate(self) -> list[_Row]:
        return [
            _Row(text=f" = Sums = \n \n {question[:-1]} ? It is {choices[i]} . \n")
            for question, choices, i in generated_sums(self.title, 4)
        ]

    def _convert(self, row: _Row) -> str:
        return row.text

    def _read(self, file: Path) -> list[_Row]:
        if file.suffix.lower() in (".raw", ".tokens", ".txt"):
            return _pages(read_text(file), file)
        rows = super()._read(file)
        if any("\n" in row.text.strip() for row in rows):
            return rows
        # Rows of one line each keep their line end, but for the blank ones.
        return _pages("".join((row.text.removesuffix("\n") or " ") + "\n" for row in rows), file)


def detokenize(page: str) -> str:
    for spaced, closed in _SPACED.items():
        page = page.replace(spaced, closed)
    for opening, closing in (map(re.escape, pair) for pair in _BRACKETS):
        page = re.sub(rf"({opening})\s*([^{closing}]*?)\s*({closing})", r"\1\2\3", page)
    for spaced, closed in _LEFT_OVER.items():
        page = page.replace(spaced, closed)
    return page


def _pages(text: str, file: Path) -> list[_Row]:
    """Cut before each line `= Title =`, as the hub's document-level copy is."""
    *earlier, last = _TITLE.split(text)
    pages = [_Row(text=page) for page in (*(page[:-1] for page in earlier), last) if page.strip()]
    if not pages:
        raise BadInput(f"{file} holds no text; it needs at least one article")
    return pages
