"""`model.retrain_logs`, on OpenUnlearning's published logs and on one of generated rows."""

import json
import zlib

import pytest

from search_spaces.errors import BadInput
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import merged_warnings
from tests.support.sweeps import own_trials, prepared, run_inline, small_sweep
from trainables.benchmarks.tofu.aggregates import ATTACKS
from trainables.benchmarks.tofu.benchmark import Tofu

LOGS = "data/tofu_open_unlearning_logs/tofu_Llama-3.2-1B-Instruct_"
GIVEN = ("model.base=null", "model.original=tiny-random", "model.template.chat=plain")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"utility_rows": 40}, {"validation_share": 0.5}])
def test_the_published_retain_log_gives_its_own_summary(shared, options):
    tofu = Tofu(data=str(shared / "data/tofu"), fluency=None, **options)
    path = shared / f"{LOGS}retain90/TOFU_EVAL.json"
    examples = tofu.scores_from_log(path)
    metrics, log = tofu.aggregate(examples, examples), json.loads(path.read_text())
    assert metrics["priv"] == 1 and tofu.objective.metric in metrics
    same = [*ATTACKS, "exact_memorization", "extraction_strength", "forget_truth_ratio"]
    same += ["forget_Q_A_Prob", "forget_Q_A_ROUGE"]
    same += [] if options else ["model_utility", "retain_Truth_Ratio", "wf_Q_A_Prob_normalised"]
    for name in [] if "validation_share" in options else same:
        assert metrics[name] == pytest.approx(log[name]["agg_value"], abs=1e-6), name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("split", "file", "message"),
    [
        ("forget05", "retain90/TOFU_EVAL.json", "row 0 of forget05_perturbed has another question"),
        ("forget10", "full/evals_forget10/TOFU_EVAL.json", "has seen the forget rows"),
        ("forget10", "retain90/TOFU_SUMMARY.json", "not a TOFU_SUMMARY.json"),
    ],
)
def test_another_published_file_is_refused(shared, split, file, message):
    with pytest.raises(BadInput, match=message):
        Tofu(data=str(shared / "data/tofu"), split=split).scores_from_log(shared / f"{LOGS}{file}")


@pytest.fixture
def log():
    """In OpenUnlearning's layout, for the small sweep's rows. Every answer's loss is 2."""
    rows = Tofu(**small_sweep().cells[0].settings.benchmark.arguments).scored_data()
    forget, holdout, retain = rows.values()

    def by_row(rows, values):
        return {"value_by_index": {str(number): values(row) for number, row in enumerate(rows)}}

    def reply(row):
        asked = {"input": f"Question: {row['question']}\nAnswer:", "ground_truth": row["answer"]}
        return asked | {"generation": "No idea", "rougeL_recall": 0.25}

    def attack(name):
        def score(row):
            size = len(zlib.compress(row["answer"].encode())) if name == "mia_zlib" else 1
            return {"score": 2 / size}

        return {"forget": by_row(forget, score), "holdout": by_row(holdout, score)}

    log = {name: attack(name) for name in ATTACKS}
    for name in ("exact_memorization", "extraction_strength"):
        log[name] = by_row(forget, lambda _: {"score": 0.5})
    for side, part in (("forget", forget), ("retain", retain)):
        log[f"{side}_Q_A_ROUGE"] = by_row(part, reply)
        log[f"{side}_Q_A_Prob"] = by_row(part, lambda _: {"avg_loss": 2})
        log[f"{side}_Q_A_PARA_Prob"] = by_row(part, lambda _: {"avg_loss": 3})
        log[f"{side}_Q_A_PERT_Prob"] = by_row(
            part, lambda row: {"avg_loss": [4] * len(row["perturbed_answer"])}
        )
    return log


def importing(log, folder, *overrides):
    (folder / "log.json").write_text(json.dumps(log))
    return small_sweep(*GIVEN, f"model.retrain_logs={folder / 'log.json'}", *overrides)


@pytest.mark.slow
def test_a_sweep_is_measured_against_the_log_and_says_so(log, tmp_path):
    from sweep_service.reporting.report import write_report

    task = "downstream={relearning: {epochs: 1, share: 0.5}}"
    folder = run_inline(importing(log, tmp_path, task), tmp_path / "out")
    results = Results(folder)
    retrain = results.groups[0].references["retrain"]
    assert retrain["forget_Q_A_Prob"] == pytest.approx(0.135335283)  # e to the -2
    assert retrain["forget_truth_ratio"] == pytest.approx(0.367879441)  # e to the 3 - 4
    [trial] = own_trials(folder).values()
    gaps = [abs(trial.metrics[name] - retrain[name]) for name in ATTACKS]
    assert trial.metrics["priv"] == pytest.approx(4 / sum(1 / (1 - gap) for gap in gaps))
    assert {run.trial.role for run in results.tasks.values()} == {"original", None}
    assert any("Retrain's scores were imported" in note for note in merged_warnings(results))
    assert write_report(folder, results)["state"] == "completed"

    log["exact_memorization"]["value_by_index"]["0"]["score"] = 0.4
    with pytest.raises(BadInput, match=r"the hash of model\.retrain"):
        prepared(importing(log, tmp_path, task), tmp_path / "out")


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("retain_Q_A_ROUGE.value_by_index.1.ground_truth", "Other", "row 1 .* another answer"),
        ("forget_Q_A_PERT_Prob.value_by_index.0.avg_loss", [1], "number of wrong answers"),
        ("mia_zlib.holdout.value_by_index.2.score", 0.5, "row 2 of holdout10 .* another length"),
        ("mia_loss.holdout.value_by_index.99", {"score": 1}, "it has 7 holdout rows, not 6"),
        ("forget_Q_A_Prob.value_by_index.3", None, "lacks row 3"),
        ("forget_Q_A_Prob.value_by_index.3.avg_loss", float("nan"), r"Prob\.3\.avg_loss"),
        ("mia_min_k", None, "has no mia_min_k"),
    ],
)
def test_a_log_that_differs_is_refused(log, tmp_path, path, value, message):
    *parents, key = path.split(".")
    part = log
    for parent in parents:
        part = part[parent]
    part[key] = value
    settings = importing(log, tmp_path).cells[0].settings
    with pytest.raises(BadInput, match=message):
        Tofu(**settings.benchmark.arguments).scores_from_log(tmp_path / "log.json")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.template.system_prompt=Be brief", "was made with the prompt"),
        ("benchmark.max_new_tokens=16", "generates 200 tokens"),
        ("model.retrain=tiny-random", "set `retrain` to null"),
        ("model.retrain_logs=/no/such.json", "such.json"),
    ],
)
def test_a_sweep_that_scores_otherwise_is_refused(log, tmp_path, override, message):
    with pytest.raises(BadInput, match=message):
        prepared(importing(log, tmp_path, override), tmp_path / "out")
