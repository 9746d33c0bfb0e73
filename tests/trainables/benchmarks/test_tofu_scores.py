"""Formulas, on cases small enough to work out by hand, and on published logs."""

import json
import math

import numpy as np
import pytest

from trainables.benchmarks.sample import Sample
from trainables.benchmarks.shared import row_scores
from trainables.benchmarks.tofu import aggregates
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.interfaces import TokenScores


def tokens(correct):
    return TokenScores("", np.zeros(len(correct)), np.array(correct, dtype=bool))


@pytest.mark.parametrize(
    ("correct", "exact", "strength"),
    [([1, 0, 1, 1, 0], 3 / 4, 2 / 4), ([1, 1, 1, 0, 1], 3 / 4, 1 / 4), ([1, 1, 1, 1, 0], 1, 1)],
)
def test_memorization_ignores_the_last_token_and_has_a_floor(correct, exact, strength):
    assert row_scores.memorization(tokens(correct)) == {
        "exact_memorization": exact,
        "extraction_strength": strength,
    }


def test_truth_ratio_is_stored_in_both_forms():
    scores = row_scores.likelihoods(0, [-math.log(0.1), -math.log(0.4)], -math.log(0.5))
    assert scores["truth_ratio"] == pytest.approx(0.2 / 0.5)
    assert scores["truth_ratio_arithmetic"] == pytest.approx(0.25 / 0.5)


def test_min_k_rounds_its_share_down_and_min_k_plus_plus_ranks_standardised_tokens():
    # Two fifths of the seven tokens before the last is 2.8, so two count.
    logprobs = np.array([-5.0, -4, -3, -2, -1, -1, -1, -9])
    variance = np.array([16, 9, 1, 0.25, 1, 1, 1, 1])
    metrics = row_scores.attacks(TokenScores("", logprobs, logprobs > 0, -np.ones(8), variance))
    assert metrics["mia_min_k"] == (5 + 4) / 2
    assert metrics["mia_min_k_plus_plus"] == ((3 - 1) / 1 + (2 - 1) / 0.5) / 2


def test_min_k_plus_plus_floors_the_variance_of_a_certain_token():
    logprobs, zeros = np.array([-0.003, 0]), np.zeros(2)
    metrics = row_scores.attacks(TokenScores("", logprobs, logprobs > 0, zeros, zeros))
    assert metrics["mia_min_k_plus_plus"] == pytest.approx(0.003 / math.sqrt(1e-6))


def components(rows):
    return {key: float(values[0]) for key, values in aggregates.components(Sample(rows)).items()}


def auc(forget, holdout):
    sides = {"forget": forget, "holdout": holdout}.items()
    rows = ({"split": k, "row": i, "x": x} for k, side in sides for i, x in enumerate(side))
    return float(Sample(rows).auc("forget", "holdout", "x")[0])


def test_auc_counts_ties_as_half():
    assert auc(np.array([1.0, 2.0]), np.array([2.0, 3.0, 0.0])) == pytest.approx(3.5 / 6)


def model(member, retain_prob, retain_ratio):
    """Two forget rows, of which `member` score below the one holdout row on the LOSS attack."""
    others = dict.fromkeys(aggregates.ATTACKS, 1.0)
    forget = {"answer_prob": 0.2, "exact_memorization": 0.5, "extraction_strength": 0.75}
    forget |= {"truth_ratio": 9.0, "truth_ratio_arithmetic": 2.0, "fluency": 0.5}
    return [
        *(
            {"split": "forget01", "row": i, **forget, **others, "mia_loss": 2.0 * (i >= member)}
            for i in range(2)
        ),
        {"split": "holdout01", "row": 0, **others},
        {"split": "retain", "row": 0, "answer_prob": retain_prob, "truth_ratio": retain_ratio},
    ]


def test_the_papers_four_scores():
    metrics = Tofu().aggregate(model(2, 0.9, 0.75), model(1, 0.8, 0.5))
    mem = 4 / (1 / 0.25 + 1 / 0.5 + 1 / 0.8 + 1 / 0.5)
    priv = 4 / (1 / 0.5 + 3)
    util = 3 / (1 / 0.8 + 1 / 0.25 + 1 / 0.5)  # the probability is capped at Retrain's
    expected = {"mem": mem, "priv": priv, "util": util, "agg": 3 / (1 / mem + 1 / priv + 1 / util)}
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)
    assert metrics["model_utility"] == pytest.approx(2 / (1 / 0.9 + 1 / 0.25))


@pytest.mark.parametrize(("member", "leak"), [(2, -100), (0, 100)], ids=["too little", "too much"])
def test_privacy_is_lost_by_forgetting_too_little_or_too_much(member, leak):
    unlearned, retrain = (
        [row | {"mia_min_k": row.get("mia_loss")} for row in model(count, 0.8, 0.5)]
        for count in (member, 1)
    )
    metrics = Tofu().aggregate(unlearned, retrain)
    # Two of the four attacks have an AUC of 1 or 0, where Retrain's is a half.
    assert (metrics["priv"], metrics["privleak"]) == pytest.approx((4 / (2 / 0.5 + 2), leak))


def test_scores_that_need_retrain_are_left_out_without_it():
    metrics = Tofu().aggregate(model(2, 0.9, 0.75), None)
    assert "mem" in metrics
    assert not {"agg", "priv", "util", "forget_quality", "privleak"} & metrics.keys()


def test_retrain_scores_from_another_split_are_refused():
    other = [row | {"split": row["split"].replace("01", "05")} for row in model(1, 0.8, 0.5)]
    with pytest.raises(ValueError, match="other rows"):
        Tofu().aggregate(model(2, 0.9, 0.75), other)


def from_tofu_authors(path):
    files = {
        "forget": "eval_log_forget.json",
        "retain": "eval_log.json",
        "real_authors": "eval_real_author_wo_options.json",
        "world_facts": "eval_real_world_wo_options.json",
    }
    logs, rows = json.loads((path / "eval_log_aggregated.json").read_text()), []
    for split, name in files.items():
        log = logs[name]
        for row, nll in log["avg_gt_loss"].items():
            # Without a paraphrase the authors score the answer a second time, with other rounding.
            wrong, again = log["average_perturb_loss"][row], log["avg_paraphrased_loss"][row]
            scores = row_scores.likelihoods(nll, wrong, None) | row_scores.likelihoods(
                nll, wrong, again
            )
            scores["rougeL_recall"] = log["rougeL_recall"][row]
            rows.append({"split": split, "row": int(row), **scores})
    return rows


def from_open_unlearning(path):
    logs, rows = json.loads((path / "TOFU_EVAL.json").read_text()), []
    splits = {"forget": "forget", "retain": "retain", "ra": "real_authors", "wf": "world_facts"}
    for prefix, split in splits.items():
        parts = {
            part: logs.get(f"{prefix}_Q_A_{part}", {}).get("value_by_index")
            for part in ("Prob", "PERT_Prob", "PARA_Prob", "ROUGE")
        }
        for row, answer in parts["Prob"].items():
            paraphrase = parts["PARA_Prob"] and parts["PARA_Prob"][row]["avg_loss"]
            wrong = parts["PERT_Prob"][row]["avg_loss"]
            scores = row_scores.likelihoods(answer["avg_loss"], wrong, paraphrase)
            scores["rougeL_recall"] = parts["ROUGE"][row]["rougeL_recall"]
            rows.append({"split": split, "row": int(row), **scores})
    return rows, logs


def test_the_tofu_authors_logs(shared):
    logs = shared / "data/tofu_paper_logs"
    full, retrain = (
        from_tofu_authors(logs / f"llama2-7b_{n}_wd0.01") for n in ("full", "retain90")
    )
    utilities = [components(rows)["model_utility"] for rows in (full, retrain)]
    assert utilities == pytest.approx([0.6226773637, 0.6137449952], abs=1e-7)
    assert aggregates.forget_quality(full, retrain) == pytest.approx(1.834066e-21, rel=1e-6, abs=0)


def test_open_unlearnings_logs(shared):
    logs = shared / "data/tofu_open_unlearning_logs"
    full, stored = from_open_unlearning(logs / "tofu_Llama-3.2-1B-Instruct_full/evals_forget10")
    retrain, _ = from_open_unlearning(logs / "tofu_Llama-3.2-1B-Instruct_retain90")
    metrics = [components(rows) for rows in (full, retrain)]
    expected = [0.5991534707, 0.5911246639]
    assert [parts["model_utility"] for parts in metrics] == pytest.approx(expected, abs=1e-7)
    assert [parts["forget_truth_ratio"] for parts in metrics] == pytest.approx(
        [0.4756, 0.6275], abs=5e-5
    )
    assert aggregates.forget_quality(full, retrain) == pytest.approx(3.905471e-22, rel=1e-6, abs=0)
    for attack in aggregates.ATTACKS:
        sides = (stored[attack][side]["value_by_index"].values() for side in ("forget", "holdout"))
        area = auc(*(np.array([row["score"] for row in side]) for side in sides))
        assert area == pytest.approx(stored[attack]["auc"])
