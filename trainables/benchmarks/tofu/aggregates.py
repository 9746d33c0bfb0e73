"""Every TOFU metric, from stored per-example scores. Components keep OpenUnlearning's names."""

from collections.abc import Sequence

import numpy as np

from trainables.benchmarks.sample import Sample, Values, harmonic_mean
from trainables.benchmarks.shared.row_scores import ATTACKS, EPSILON, privacy_leak
from trainables.interfaces import ExampleScores

MODEL_UTILITY = (
    *("retain_Q_A_Prob", "retain_Q_A_ROUGE", "retain_Truth_Ratio"),
    *("ra_Q_A_Prob_normalised", "ra_Q_A_ROUGE", "ra_Truth_Ratio"),
    *("wf_Q_A_Prob_normalised", "wf_Q_A_ROUGE", "wf_Truth_Ratio"),
)
UTIL = (*MODEL_UTILITY, "fluency")

OTHER_ROWS = "Retrain was scored on other rows or with other parts than this model"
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


def metrics(sample: Sample, retrain: Sample | None) -> dict[str, Values]:
    """Every metric but Forget Quality, which is a statistical test and is not resampled.

    With HM the harmonic mean (Spectral Unlearning, arXiv 2611.11902):

        Mem  = HM(1 − extraction strength, 1 − exact memorization, 1 − probability, truth ratio)
        Priv = HM over the attacks of 1 − |AUC − Retrain's AUC|
        Util = HM of the utility scores and fluency, each capped at Retrain's
        Agg  = HM(Mem, Priv, Util)
    """
    parts = components(sample)
    remembered = ("extraction_strength", "exact_memorization", "forget_Q_A_Prob")
    forgotten = [1 - parts[key] for key in remembered]
    mem = harmonic_mean([*forgotten, parts["forget_truth_ratio_arithmetic"]])
    if retrain is None:
        return {"mem": mem, **parts}
    oracle = components(retrain)
    if oracle.keys() != parts.keys():
        raise ValueError(OTHER_ROWS)
    priv = harmonic_mean(1 - abs(parts[attack] - oracle[attack]) for attack in ATTACKS)
    util = harmonic_mean(np.minimum(parts[key], oracle[key]) for key in UTIL if key in parts)
    leak = privacy_leak(parts["mia_min_k"], oracle["mia_min_k"])
    agg = harmonic_mean([mem, priv, util])
    return {"agg": agg, "mem": mem, "priv": priv, "util": util, "privleak": leak, **parts}


def forget_quality(examples: Sequence[ExampleScores], retrain: Sequence[ExampleScores]) -> float:
    """The p-value of a Kolmogorov-Smirnov test between the two models' forget truth ratios."""
    from scipy.stats import ks_2samp  # Takes most of a second, which a report need not pay.

    ratios = (
        [row["truth_ratio"] for row in scores if row["split"].startswith("forget")]
        for scores in (examples, retrain)
    )
    return float(ks_2samp(*ratios).pvalue)


def components(sample: Sample) -> dict[str, Values]:
    """The metrics that need no Retrain model, for the parts that were scored."""
    splits = {
        part: next((name for name in sample.splits if name.startswith(part)), "")
        for part in (*_PREFIXES, "holdout")
    }
    parts, forget = {}, splits["forget"]
    for part, prefix in _PREFIXES.items():
        for field, name in _MEANS.items():
            if sample.has(splits[part], field):
                parts[name.format(prefix)] = sample.mean(splits[part], field)
        if part != "forget" and sample.has(splits[part], "truth_ratio"):
            parts[f"{prefix}_Truth_Ratio"] = sample.mean(
                splits[part], "truth_ratio", lambda ratios: np.maximum(0, 1 - ratios)
            )
    for field in ("truth_ratio", "truth_ratio_arithmetic"):
        parts[f"forget_{field}"] = sample.mean(
            forget, field, lambda ratios: np.minimum(ratios, 1 / (ratios + EPSILON))
        )
    for attack in ATTACKS:
        if sample.has(splits["holdout"], attack):
            parts[attack] = sample.auc(forget, splits["holdout"], attack)
    parts["model_utility"] = harmonic_mean(parts[key] for key in MODEL_UTILITY if key in parts)
    return parts
