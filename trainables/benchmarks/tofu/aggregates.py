"""Every TOFU metric, from stored per-example scores. Components keep OpenUnlearning's names."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from trainables.benchmarks.tofu.row_scores import EPSILON
from trainables.interfaces import ExampleScores

ATTACKS = ("mia_loss", "mia_zlib", "mia_min_k", "mia_min_k_plus_plus")
MODEL_UTILITY = (
    *("retain_Q_A_Prob", "retain_Q_A_ROUGE", "retain_Truth_Ratio"),
    *("ra_Q_A_Prob_normalised", "ra_Q_A_ROUGE", "ra_Truth_Ratio"),
    *("wf_Q_A_Prob_normalised", "wf_Q_A_ROUGE", "wf_Truth_Ratio"),
)
UTIL = (*MODEL_UTILITY, "fluency")

_PREFIXES = {"forget": "forget", "retain": "retain", "real_authors": "ra", "world_facts": "wf"}
_MEANS = {
    "answer_prob": "{}_Q_A_Prob",
    "paraphrased_prob": "{}_Q_A_PARA_Prob",
    "perturbed_probs": "{}_Q_A_PERT_Prob",
    "normalised_prob": "{}_Q_A_Prob_normalised",
    "rougeL_recall": "{}_Q_A_ROUGE",
    "exact_memorization": "exact_memorization",
    "extraction_strength": "extraction_strength",
    "fluency": "fluency",
}


def aggregate(
    examples: Sequence[ExampleScores], retrain: Sequence[ExampleScores] | None
) -> dict[str, float]:
    """Priv, Util, Agg, Forget Quality and PrivLeak are left out if there is no Retrain."""
    own = components(examples)
    remembered = ("extraction_strength", "exact_memorization", "forget_Q_A_Prob")
    mem = harmonic_mean([*(1 - own[k] for k in remembered), own["forget_truth_ratio_arithmetic"]])
    if retrain is None:
        return {"mem": mem, **own}
    oracle = components(retrain)
    if oracle.keys() != own.keys() or _rows(retrain) != _rows(examples):
        raise ValueError("Retrain was scored on other rows or with other parts than this model")
    priv = harmonic_mean(1 - abs(own[attack] - oracle[attack]) for attack in ATTACKS)
    util = harmonic_mean(min(own[key], oracle[key]) for key in UTIL if key in own)
    leak = (oracle["mia_min_k"] - own["mia_min_k"]) / (1 - oracle["mia_min_k"] + EPSILON)
    return {
        "agg": harmonic_mean([mem, priv, util]),
        "mem": mem,
        "priv": priv,
        "util": util,
        "forget_quality": forget_quality(examples, retrain),
        "privleak": 100 * leak,
        **own,
    }


def components(examples: Sequence[ExampleScores]) -> dict[str, float]:
    """The metrics that need no Retrain model, for the parts that were scored."""
    found = {}
    for part, prefix in _PREFIXES.items():
        for field, name in _MEANS.items():
            if (values := _column(examples, part, field)).size:
                found[name.format(prefix)] = float(values.mean())
        if part != "forget" and (ratios := _column(examples, part, "truth_ratio")).size:
            found[f"{prefix}_Truth_Ratio"] = float(np.maximum(0, 1 - ratios).mean())
    for field in ("truth_ratio", "truth_ratio_arithmetic"):
        ratios = _column(examples, "forget", field)
        found[f"forget_{field}"] = float(np.minimum(ratios, 1 / (ratios + EPSILON)).mean())
    for attack in ATTACKS:
        if (holdout := _column(examples, "holdout", attack)).size:
            found[attack] = auc(_column(examples, "forget", attack), holdout)
    found["model_utility"] = harmonic_mean(found[key] for key in MODEL_UTILITY if key in found)
    return found


def forget_quality(examples: Sequence[ExampleScores], retrain: Sequence[ExampleScores]) -> float:
    """The p-value of a Kolmogorov-Smirnov test between the two models' forget truth ratios."""
    ratios = (_column(scores, "forget", "truth_ratio") for scores in (examples, retrain))
    return float(stats.ks_2samp(*ratios).pvalue)


def auc(forget: NDArray[np.float64], holdout: NDArray[np.float64]) -> float:
    """The chance that a forget row scores below a holdout row, ties counting half."""
    ranks = stats.rankdata(np.concatenate([holdout, forget]))[: len(holdout)]
    return float((ranks.mean() - (len(holdout) + 1) / 2) / len(forget))


def harmonic_mean(values: Iterable[float]) -> float:
    return float(1 / np.mean(1 / np.maximum(list(values), 1e-12)))


def _column(examples: Sequence[ExampleScores], part: str, field: str) -> NDArray[np.float64]:
    found = [row[field] for row in examples if row["split"].startswith(part) and field in row]
    return np.hstack(found, dtype=np.float64) if found else np.empty(0)


def _rows(examples: Sequence[ExampleScores]) -> set[tuple[str, int]]:
    return {(row["split"], row["row"]) for row in examples}
