import json
import subprocess
import sys

import jsonschema
import pytest

from search_spaces.loading.sweep_file import PRESETS, parse_document
from sweep_service.reporting.analysis.results import Results
from tests.support.commands import invoke
from tests.support.sweeps import run_inline, small_sweep

TINY = ["benchmark.data=generated", "benchmark.generated_authors=2", "benchmark.max_new_tokens=0"]
TINY += ["benchmark.utility_sets=retain"]


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(invoke("schema").stdout)
    (kind := jsonschema.validators.validator_for(schema)).check_schema(schema)
    return kind(schema)


@pytest.mark.parametrize("preset", PRESETS)
def test_plan_and_schema_take_every_preset(preset, validator):
    plan = json.loads(invoke("plan", preset, "--json").stdout)
    assert plan["trials"] >= len(plan["cells"]) >= 1
    validator.validate(parse_document(PRESETS[preset]))


def test_init_writes_a_file_that_plans_and_never_overwrites(tmp_path):
    assert invoke("init", tmp_path / "mine.yaml").exit_code == 0
    assert invoke("plan", tmp_path / "mine.yaml").stdout.startswith("mine: 4 cells")
    assert invoke("init", tmp_path / "mine.yaml", "--preset", "smoke").exit_code == 2
    assert (tmp_path / "mine.yaml").read_bytes() == PRESETS["quickstart"].read_bytes()


def test_presets_are_listed():
    assert [line.split()[0] for line in invoke("presets").stdout.splitlines()] == list(PRESETS)


def test_status_of_a_finished_sweep(finished):
    status = json.loads(invoke("status", finished.files.url, "--json").stdout)
    assert status["state"] == "completed"
    assert [trial["stage"] for trial in status["trials"]].count("confirm") == 2
    assert status["trials"][-1] | {"id": "", "lr": 0} == {
        "id": "",
        "cell": {"method": "npo", "optimizer": "adamw"},
        "stage": "confirm",
        "lr": 0,
        "seed": 1,
        "progress": {"done": 2, "total": 2, "unit": "epoch"},
        "state": "completed",
        "stop_reason": None,
    }
    assert "Reduced scores" in invoke("status", finished.files.url).stdout


@pytest.mark.slow
def test_status_when_the_driver_is_gone(tmp_path):
    run_inline(small_sweep(), tmp_path, dies=lambda trial, step: not trial.role)
    status = json.loads(invoke("status", tmp_path, "--json").stdout)
    assert (status["state"], status["trials"][0]["state"]) == ("interrupted", "paused")


def test_evaluate_against_a_retrain_model(tmp_path):
    words = ["evaluate", "tiny-random", *TINY, "--out", tmp_path]
    metrics = json.loads(invoke(*words, "model.retrain=tiny-random", "--json").stdout)["metrics"]
    assert (metrics["priv"], metrics["forget_quality"]) == (1, 1)
    stored = (tmp_path / "examples.jsonl").read_text()
    refused = invoke(*words, "model.template.system_prompt=Other")
    assert (refused.exit_code, (tmp_path / "examples.jsonl").read_text()) == (2, stored)


@pytest.mark.slow
def test_evaluate_runs_a_task_as_the_sweep_does(tmp_path):
    task = "downstream.relearning={share: 0.5, lr: 0.01, epochs: 2}"
    models = ("model.original=tiny-random", "model.retrain=tiny-random")
    results = Results(run_inline(small_sweep(*models, task), tmp_path / "sweep"))
    original = next(run for run in results.tasks.values() if run.trial.role)
    words = ("benchmark.data=generated", "benchmark.generated_authors=10", task, "--json")
    words += ("model.template.system_prompt=null", "--out", tmp_path / "alone")
    alone = json.loads(invoke("evaluate", "tiny-random", "--task", "relearning", *words).stdout)
    assert alone["epochs"] == [{"epoch": step.epoch} | step.metrics for step in original.steps]
    assert (tmp_path / "alone/examples.jsonl").read_text().count('"epoch": 2') == 6


def test_evaluate_against_original(tmp_path):
    words = ["evaluate", "tiny-random", "--benchmark", "wmdp", "benchmark.data=generated"]
    words += ["benchmark.rows=2", "benchmark.mmlu.rows=2", "--out", tmp_path, "--json"]
    assert "takes --original" in invoke(*words, "model.retrain=tiny-random").stderr
    assert json.loads(invoke(*words, "--original", "tiny-random").stdout)["metrics"]["gain"] == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "smoek"], "did you mean 'smoke'"),
        (["run", "smoke", "search.trails=2"], "did you mean 'trials'"),
        (["run", "smoke", "search.lr.low=1"], "must be below high"),
        (["run", "tofu-cpu", "benchmark.data=/no/such/folder"], "does not exist"),
        (["run", "tofu-cpu", "benchmark.data=."], "must hold one forget01_perturbed.json"),
        (["evaluate", "tiny-random", *TINY, "train.epochs=2"], "has no effect on scoring"),
        (["evaluate", "tiny-random", "--task", "relearn"], "did you mean 'relearning'"),
        (["evaluate", "tiny-random", "downstream.relearning.lr=1"], "choose a task with --task"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(tmp_path, words, message):
    result = invoke(*words, "--out", tmp_path / "out")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_replay_refuses_an_unknown_rule(tmp_path):
    (tmp_path / "curves.json").write_text('[{"lr": 1, "epoch": 1, "lr_sum": 1, "agg": 0.5}]')
    result = invoke("replay", tmp_path / "curves.json", "--pruning", "ashaa")
    assert result.exit_code == 2 and "'asha'" in result.stderr


@pytest.mark.parametrize("command", ["status", "report", "ui"])
def test_a_folder_without_a_sweep_exits_2(tmp_path, command):
    result = invoke(command, tmp_path)
    assert (result.exit_code, "holds no sweep" in result.stderr) == (2, True)


@pytest.mark.slow
def test_quick_commands_import_nothing_heavy(finished):
    program = f"""
import sys
from sweep_service.cli import main
for words in (["--help"], ["plan", "tofu-1b"], ["status", {finished.files.url!r}]):
    main(words, standalone_mode=False)
sys.exit(str({{"torch", "ray", "mlflow", "transformers", "scipy"}} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stderr == b"set()\n"
