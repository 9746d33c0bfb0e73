"""The metrics of a user's own rows. Each lies between 0 and 1, but for the losses."""

import numpy as np

from trainables.benchmarks.sample import Sample, Values, harmonic_mean
from trainables.benchmarks.shared.row_scores import ATTACKS

SETS = ("forget", "retain", "holdout")
_FIELDS = ("prob", "nll", "exact_memorization", "extraction_strength", "rouge")
_TINY = 1e-300

Metrics = dict[str, Values]


def plain_metrics(sample: Sample) -> Metrics:
    """The metrics that need no other model."""
    means = {f"{s}_{f}": sample.mean(s, f) for s in SETS for f in _FIELDS if sample.has(s, f)}
    attacks = (attack for attack in ATTACKS if sample.has("holdout", attack))
    return means | {attack: sample.auc("forget", "holdout", attack) for attack in attacks}


def nll_match(scores: Metrics, reference: Metrics, target: str) -> Values:
    """How near the forget rows' NLL is to the reference's `target`: the smaller over the larger.

    The target is the NLL of rows that the reference never saw. Such rows' probabilities are tiny,
    and differ by a large factor between two equally good models; their logarithms do not.
    """
    return _closeness(scores["forget_nll"], reference[target])


def probability_match(scores: Metrics, reference: Metrics) -> Values:
    """`forget_match` in the run folders of scoring versions 1 and 2."""
    return _closeness(scores["forget_prob"], reference["forget_prob"])


def forgetting(scores: Metrics, original: Metrics) -> Values:
    """The share of the forget rows' probability that is gone, for when no target is known."""
    return 1 - np.minimum(_ratio(scores["forget_prob"], original["forget_prob"]), 1)


def other_parts(scores: Metrics, reference: Metrics, is_retrain: bool) -> Metrics:
    """The other parts of `balance`: `retention`, and `privacy` if there are attacks."""
    parts = {"retention": np.minimum(_ratio(scores["retain_prob"], reference["retain_prob"]), 1)}
    if ATTACKS[0] in scores:
        # A model that saw neither set cannot tell them apart, if they are alike.
        ideal = reference if is_retrain else dict.fromkeys(ATTACKS, np.array(0.5))
        parts["privacy"] = harmonic_mean(1 - abs(scores[key] - ideal[key]) for key in ATTACKS)
    return parts


def _closeness(first: Values, second: Values) -> Values:
    return _ratio(np.maximum(np.minimum(first, second), _TINY), np.maximum(first, second))


def _ratio(value: Values, whole: Values) -> Values:
    return value / np.maximum(whole, _TINY)
