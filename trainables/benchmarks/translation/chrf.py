"""ChRF with sacrebleu's defaults, from counts that add up over rows and so can be resampled."""

from collections import Counter

import numpy as np

from trainables.benchmarks.sample import Values

ORDERS = 6


def ngram_counts(hypothesis: str, reference: str) -> list[int]:
    """For each order: character n-grams in the hypothesis, in the reference, and in both."""
    texts, counts = ["".join(text.split()) for text in (hypothesis, reference)], []
    for n in range(1, ORDERS + 1):
        predicted, gold = (Counter(t[i : i + n] for i in range(len(t) - n + 1)) for t in texts)
        # As in sacrebleu, an order that the reference is too short for counts for nothing.
        counts += [predicted.total() if gold else 0, gold.total(), (predicted & gold).total()]
    return counts


def chrf(totals: Values) -> Values:
    """(resamplings, 3 × orders) summed counts → (resamplings,), from 0 to 100."""
    predicted, gold, both = totals.reshape(-1, ORDERS, 3).transpose(2, 0, 1)
    orders = np.maximum(((predicted > 0) & (gold > 0)).sum(1), 1)
    precision, recall = ((both / np.maximum(n, 1)).sum(1) / orders for n in (predicted, gold))
    return 100 * 5 * precision * recall / np.maximum(4 * precision + recall, 1e-300)
