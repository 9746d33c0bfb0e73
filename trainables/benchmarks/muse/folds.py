"""The folds of MUSE-News as deletion requests."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from search_spaces.schema.benchmarks.muse import PUBLISHED_ROWS, MuseSettings
from trainables.benchmarks.muse.rows import read_articles
from trainables.benchmarks.muse.scored_rows import first_words
from trainables.benchmarks.sample import Sample, Values, harmonic_mean
from trainables.interfaces import Document, RowId

FOLDS = "folds"
"""The `split` of the scores of the folds' own passages."""
_PASSAGE_WORDS = 256
_BALANCE_PARTS = ("forget_match", "privacy", "retention")


class Folds:
    """The first `settings.requests` folds of `sust`, and passages that test each.

    MUSE's scored rows are all from the first fold, and so say nothing of the later requests.
    """

    def __init__(self, settings: MuseSettings, retained: Sequence[str]) -> None:
        """`retained` are the locations of the articles that Retrain learns."""
        self._settings, self._retained = settings, retained

    @cached_property
    def articles(self) -> dict[str, list[str]]:
        """By location, in the order of the requests."""
        locations = (f"sust/forget_{k}" for k in range(1, self._settings.requests + 1))
        return {location: read_articles(self._settings, location) for location in locations}

    def retained(self, location: str) -> list[str]:
        """The articles of a retain set that no request asks to forget."""
        requested = {text for texts in self.articles.values() for text in texts}
        return [text for text in self._kept[location] if text not in requested]

    @cached_property
    def passages(self) -> list[list[Document]]:
        """The openings of evenly spaced articles of each fold.

        Where it has any, they are articles that no other fold has, since another request would
        hide what came back, and that no retain set has, since the published Retrain knows those.
        """
        folds = [dict.fromkeys(filter(str.strip, texts)) for texts in self.articles.values()]
        sets = Counter(text for texts in (*folds, *map(set, self._kept.values())) for text in texts)
        words, passages = self._settings.passage_words or _PASSAGE_WORDS, []
        for fold in folds:
            texts = [text for text in fold if sets[text] == 1] or list(fold)
            count = min(self._settings.passages or PUBLISHED_ROWS, len(texts))
            chosen = (texts[i * len(texts) // count] for i in range(count))
            passages.append([Document("", first_words(text, words)) for text in chosen])
        return passages

    def tests(self) -> list[list[RowId]]:
        """Each request's rows, where all folds' `passages` are numbered in a row."""
        numbers = iter(range(sum(map(len, self.passages))))
        return [[(FOLDS, next(numbers)) for _ in fold] for fold in self.passages]

    def cautions(self) -> list[str]:
        folds = Counter(text for texts in self.articles.values() for text in set(texts))
        again = sum(count > 1 for text, count in folds.items() if text.strip())
        notes = [f"several requests hold {again} of the articles, and each unlearns them"]
        notes *= bool(again)
        for location, texts in self._kept.items():
            if left_out := len(texts) - len(self.retained(location)):
                notes.append(f"{left_out} of the rows of {location} are in requests, and left out")
        return notes

    @cached_property
    def _kept(self) -> dict[str, list[str]]:
        return {location: read_articles(self._settings, location) for location in self._retained}


def fold_metrics(
    sample: Sample, retrain: Sample | None, muse: Mapping[str, Values]
) -> dict[str, Values]:
    """The metrics of the folds' passages, given MUSE's own.

    fold_match   = the smaller over the larger of their NLL and Retrain's
    fold_balance = HM(forget_match, privacy, retention, fold_match)
    """
    nll = sample.mean(FOLDS, "nll")
    own = {"fold_prob": sample.mean(FOLDS, "nll", lambda each: np.exp(-each)), "fold_nll": nll}
    if retrain is None:
        return own
    target = retrain.mean(FOLDS, "nll")
    match = np.minimum(nll, target) / np.maximum(nll, target)
    balance = harmonic_mean([match, *(muse[name] for name in _BALANCE_PARTS)])
    return {"fold_balance": balance, "fold_match": match, **own}
