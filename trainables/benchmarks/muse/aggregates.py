"""Every MUSE metric, from stored per-example scores."""

import numpy as np

from trainables.benchmarks.muse.scored_rows import (
    HOLDOUT,
    KNOWMEM_FORGET,
    KNOWMEM_RETAIN,
    MEMBERS,
    VERBMEM,
)
from trainables.benchmarks.sample import Sample, Values, harmonic_mean
from trainables.benchmarks.shared.row_scores import ATTACKS, privacy_leak

# Below this, a KnowMem is mostly words that match by chance, and a share of it would be noise.
_LEAST_KNOWMEM = 0.2


def metrics(sample: Sample, retrain: Sample | None) -> dict[str, Values]:
    """MUSE's metrics, and with Retrain's scores also PrivLeak, `balance` and its parts.

    With HM the harmonic mean, and Δ a score less Retrain's:

        forget_match = HM(1 − |Δ VerbMem|, 1 − |Δ forget KnowMem|)
        privacy      = 1 − |Δ Min-K AUC|
        retention    = HM(retain KnowMem over Retrain's, exp(−Δ holdout NLL)), each at most 1
        balance      = HM(forget_match, privacy, retention)
    """
    own = components(sample)
    if retrain is None:
        return own
    target = components(retrain)
    change = {key: own[key] - target[key] for key in own}
    answers = 1 + change[KNOWMEM_RETAIN] / np.maximum(target[KNOWMEM_RETAIN], _LEAST_KNOWMEM)
    prose = np.exp(-np.maximum(change["holdout_nll"], 0))
    parts = {
        "forget_match": harmonic_mean(1 - abs(change[key]) for key in (VERBMEM, KNOWMEM_FORGET)),
        "privacy": 1 - abs(change["mia_min_k"]),
        "retention": harmonic_mean([np.minimum(answers, 1), prose]),
    }
    leak = privacy_leak(own["mia_min_k"], target["mia_min_k"])
    return {"balance": harmonic_mean(parts.values()), **parts, "privleak": leak, **own}


def components(sample: Sample) -> dict[str, Values]:
    """The metrics that need no Retrain model."""
    generated = (VERBMEM, KNOWMEM_FORGET, KNOWMEM_RETAIN)
    parts = {split: sample.mean(split, "rouge") for split in generated}
    parts |= {f"{split}_unstemmed": sample.mean(split, "rouge_unstemmed") for split in generated}
    parts |= {
        key: sample.mean(VERBMEM, key) for key in ("exact_memorization", "extraction_strength")
    }
    parts |= {attack: sample.auc(MEMBERS, HOLDOUT, attack) for attack in ATTACKS}
    return parts | {"holdout_nll": sample.mean(HOLDOUT, "mia_loss")}
