"""The metrics of a user's own rows. Each lies between 0 and 1, but for the losses."""

import numpy as np

from trainables.benchmarks.sample import Sample, Values, harmonic_mean
from trainables.benchmarks.shared.row_scores import ATTACKS

SETS = ("forget", "retain", "holdout")
_FIELDS = ("prob", "nll", "exact_memorization", "extraction_strength", "rouge")


def plain_metrics(sample: Sample) -> dict[str, Values]:
    """The metrics that need no other model."""
    means = {f"{s}_{f}": sample.mean(s, f) for s in SETS for f in _FIELDS if sample.has(s, f)}
    attacks = (attack for attack in ATTACKS if sample.has("holdout", attack))
    return means | {attack: sample.auc("forget", "holdout", attack) for attack in attacks}


def relative_metrics(
    scores: dict[str, Values], reference: dict[str, Values], is_retrain: bool
) -> dict[str, Values]:
    """`balance` and its parts, from the plain metrics of a model and of its reference.

    Against Retrain, the forget rows' probability should match: `forget_match` is min(r, 1/r) of the
    ratio r. Against Original it should fall: `forgetting` is 1 − min(r, 1).
    """
    forget, retain = (_ratio(scores[key], reference[key]) for key in ("forget_prob", "retain_prob"))
    if is_retrain:
        parts = {"forget_match": np.minimum(forget, _ratio(1.0, forget))}
    else:
        parts = {"forgetting": 1 - np.minimum(forget, 1)}
    parts["retention"] = np.minimum(retain, 1)
    if ATTACKS[0] in scores:
        # A model that saw neither set cannot tell them apart, if they are alike.
        ideal = reference if is_retrain else dict.fromkeys(ATTACKS, np.array(0.5))
        parts["privacy"] = harmonic_mean(1 - abs(scores[key] - ideal[key]) for key in ATTACKS)
    return {"balance": harmonic_mean(parts.values()), **parts}


def _ratio(value: Values | float, whole: Values) -> Values:
    return value / np.maximum(whole, 1e-300)
