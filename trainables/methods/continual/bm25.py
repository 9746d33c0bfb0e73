"""Okapi BM25: how well each of many texts matches the words of a query."""

import re
from array import array
from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

# Lucene's defaults.
_K1, _B = 1.2, 0.75


class Bm25:
    """Scores a text by Σ ln(1 + (N − n + ½)/(n + ½)) · f/(f + k₁(1 − b + b·length/mean length)).

    The sum is over the query's distinct words. n of the N texts hold the word, this one f times.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self._ids: dict[str, int] = {}
        words, counts, starts = array("i"), array("f"), array("i", [0])
        for text in texts:
            counted = Counter(_words(text))
            words.extend(self._ids.setdefault(word, len(self._ids)) for word in counted)
            counts.extend(counted.values())
            starts.append(len(words))
        shape = len(starts) - 1, max(1, len(self._ids))
        self._counts = csr_array((counts, words, starts), shape).tocsc()
        lengths = self._counts.sum(1)
        self._damping = _K1 * (1 - _B + _B * lengths / (lengths.mean() or 1))

    def scores(self, query: str) -> NDArray[np.float64]:
        scores, counts = np.zeros(len(self._damping)), self._counts
        for word in sorted({self._ids[word] for word in _words(query) if word in self._ids}):
            entries = slice(*counts.indptr[word : word + 2])
            texts, times = counts.indices[entries], counts.data[entries]
            rarity = np.log1p((len(scores) - len(texts) + 0.5) / (len(texts) + 0.5))
            scores[texts] += rarity * times / (times + self._damping[texts])
        return scores


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())
