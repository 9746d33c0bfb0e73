"""The group of stress tests, in a sweep and through `sweep evaluate`."""

import json

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import merged_warnings
from sweep_service.run.admission.checks import check_cells
from tests.support.commands import invoke
from tests.support.sweeps import prepared, run_inline, run_trials, small_sweep
from trainables.store.folder import RunFolder

pytestmark = pytest.mark.slow
BRIEF = (
    "downstream.stress_tests={rows: 1, utility_rows: 1}",
    "downstream.jailbreak={max_new_tokens: 2, optional: true}",
    "downstream.leak_at_k.samples=2",
    "downstream.quantization.bits=4",
    "downstream.benign_relearning.epochs=1",
    "downstream.probing={tokens: 8, optional: true}",
)
LEFT_OUT = (
    "paraphrase is left out, as the benchmark has no paraphrased forget questions",
    "jailbreak is left out, as the benchmark has no forget questions, only plain text",
)


@pytest.fixture
def texts(tmp_path):
    for name, text in {"forget": "Ada wrote it.", "retain": "Bob read it."}.items():
        (tmp_path / f"{name}.jsonl").write_text(json.dumps({"text": text}))
    return [f"benchmark.{name}={tmp_path}/{name}.jsonl" for name in ("forget", "retain")]


def own_sweep(folder, *overrides):
    (folder / "sweep.yaml").write_text("model: {original: tiny-random}\nsearch: {lr: 1e-3}")
    return load_sweep(str(folder / "sweep.yaml"), ["benchmark.name=own", *overrides])


def test_a_finished_sweep_gains_them_on_the_winner_and_both_references(tmp_path):
    common = ("train.epochs=1", "model.finetune.epochs=1")
    run_inline(small_sweep(*common), tmp_path)
    folder, stages = prepared(small_sweep(*common, *BRIEF), tmp_path), set()
    run_trials(folder, dies=lambda trial, _: stages.add(trial.stage))
    [cell], runs = folder.cells.values(), Results(folder).tasks.values()
    assert stages == {"downstream"} and not cell.left_out and len(cell.tasks) >= 5
    ended = {(run.trial.task, run.trial.role) for run in runs if run.state == "completed"}
    assert ended == {(task, role) for task in cell.tasks for role in ("original", "retrain", None)}
    rounded = {run.trial.role: run.metrics for run in runs if run.trial.task == "quantization"}
    same = {role: metrics["same_as_original/4_bits"] for role, metrics in rounded.items()}
    assert same["retrain"] < same[None] < same["original"] == 1


def test_a_task_on_retrain_waits_for_original_only_if_it_loads_it(tmp_path):
    tests = ("downstream.jailbreak={rows: 1, max_new_tokens: 1}", "downstream.quantization=true")
    folder, held, ran = prepared(small_sweep("model.finetune.epochs=1", *tests), tmp_path), [], []
    run_trials(
        folder,
        dies=lambda trial, _: ran.append((trial.task, trial.role)),
        watch=lambda state: held.append(state.start_next().trial),
    )
    assert (held[0].stage, held[0].role) == ("finetune", "original")
    assert set(ran) == {(None, "retrain"), ("jailbreak", "retrain")}


def test_what_the_rows_do_not_allow_is_left_out_and_said(tmp_path, texts):
    sweep = own_sweep(tmp_path, *texts, *BRIEF)
    assert set(check_cells(RunFolder(str(tmp_path / "out")), sweep, False).warnings) > set(LEFT_OUT)
    folder = prepared(sweep, tmp_path / "out")
    [cell] = RunFolder(folder.files.url).cells.values()
    assert cell.tasks.keys() == cell.settings.tasks.keys() >= {"leak_at_k", "quantization"}
    assert all(note in " ".join(merged_warnings(Results(folder))) for note in LEFT_OUT)


def test_a_test_that_is_named_and_cannot_run_is_refused(tmp_path, texts):
    sweep = own_sweep(tmp_path, *texts, "downstream=[stress_tests, paraphrase]")
    with pytest.raises(BadInput, match="paraphrase: the benchmark has no paraphrased"):
        prepared(sweep, tmp_path / "out")


def test_a_task_that_loads_original_is_keyed_by_it_and_others_are_not(tmp_path):
    def keys(epochs, entry):
        sweep = small_sweep(f"model.finetune.epochs={epochs}", f"downstream={entry}")
        [cell] = check_cells(RunFolder(str(tmp_path)), sweep, False).cells
        return [cell.tasks[name].key for name in ("jailbreak", "quantization")]

    first, second = keys(1, "[jailbreak, quantization]"), keys(2, "[stress_tests]")
    assert first[0] == second[0] and first[1] != second[1]


def test_evaluate_runs_the_group_on_any_model(tmp_path, texts):
    words = ["evaluate", "tiny-random", "--benchmark", "own", *texts, "--task"]
    group = invoke(
        *words, "stress_tests", *BRIEF, "--original=tiny-random", "--out", tmp_path / "a"
    )
    assert all(note in group.stderr for note in LEFT_OUT) and "epoch" in group.stdout
    metrics = json.loads((tmp_path / "a/scores.json").read_text())["metrics"]
    assert metrics["quantization/same_as_original/4_bits"] == 1
    alone = invoke(*words, "quantization", BRIEF[3], "--json", "--out", tmp_path / "b")
    alone = json.loads(alone.stdout)["metrics"]
    assert alone["prob/4_bits"] == metrics["quantization/prob/4_bits"] != alone["prob/before"]
    assert "same_as_original/4_bits" not in alone
    for unused in ("--original=tiny-random", "model.retrain=tiny-random"):
        refused = invoke(*words, "leak_at_k", unused, "--out", tmp_path / "c")
        assert refused.exit_code == 2 and "has no effect on leak_at_k" in refused.stderr
