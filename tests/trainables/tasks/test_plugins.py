"""A task of the user's own, from the sweep file to the report and MLflow."""

import json
import re
import shutil
from io import BytesIO
from statistics import fmean
from zipfile import ZipFile

import pytest
import torch
import yaml
from mlflow import MlflowClient
from transformers import AutoModelForCausalLM

from search_spaces.errors import BadInput, ChangedInput
from search_spaces.schema.sweep import CellSettings, Tracking
from sweep_service.reporting.analysis.results import Results
from sweep_service.run.frozen_inputs import read_plugins
from sweep_service.run.request import new_request
from sweep_service.scheduling.sweep_state import SweepState
from sweep_service.tracking.store import tracking_uri
from tests.support.commands import invoke
from tests.support.invented_results import parts_of
from tests.support.plugins import Stream
from tests.support.sweeps import prepared, run_inline, small_sweep
from tests.support.tasks import manual_task
from tests.support.training import language_model
from trainables.benchmarks.factory import open_benchmark
from trainables.modeling.loading.sources import locate_model
from trainables.runtime.task_run import TaskRun
from trainables.store.records import Outcome
from trainables.tasks.factory import build_task, task_records

SCALED = """
from trainables.task import Task, TaskResult

class Scaled(Task):
    def __init__(self, context, scale=1):
        super().__init__(context)
        self.scale = scale

    def run(self, target):
        yield TaskResult({"value": VALUE})
"""
ROWS = ("benchmark.data=generated", "benchmark.generated_authors=10", "benchmark.fluency=none")


def scaled(value="self.scale * (1 + target.seed)"):
    return SCALED.replace("VALUE", value)


def with_tasks(*overrides):
    """The sweep of the `finished` fixture."""
    return small_sweep("cells.method=[grad_diff,npo]", "seeds=[0,1]", "search.trials=3", *overrides)


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished.files.url, tmp_path / "out")


def resume(sweep, out):
    """The folder, and the names of the tasks that ran; None for any other trial."""
    ran = {}
    folder = run_inline(sweep, out, lambda trial, _: ran.update({trial.id: trial.task}))
    return folder, list(ran.values())


def recall(module, row, percent):
    """The share of the tokens after the hint that the module predicts, from its plain logits."""
    chat, words = language_model().chat, row.answer.split(" ")
    prompt, answer = list(chat.prompt(row.question)), chat.tokenizer.encode(f" {row.answer}")
    ids = torch.tensor([prompt + answer])
    right = module(ids).logits[0, :-1].argmax(-1) == ids[0, 1:]
    hint = "".join(f" {word}" for word in words[: len(words) * percent // 100])  # A token a letter.
    return right[len(prompt) + len(hint) - 1 :].double().mean().item()


@pytest.mark.slow
def test_the_manuals_task_runs_on_the_winners_and_is_in_the_report_and_mlflow(out, write_module):
    write_module("my_lab", manual_task("python"))
    listed = json.dumps(yaml.safe_load(manual_task("yaml"))["downstream"])
    sweep = with_tasks(f"downstream={listed}")
    folder, ran = resume(sweep, out)
    assert ran == ["hints"] * (2 + 2 * 2)

    write_module("my_lab", "raise SystemExit('reading a folder must not import its tasks')")
    tasks = Results(folder).tasks
    original = next(run for run in tasks.values() if run.trial.role == "original")
    weights = next(out.glob("**/*original*/**/config.json")).parent
    model = AutoModelForCausalLM.from_pretrained(weights)
    rows = open_benchmark(sweep.cells[0].settings.benchmark).episodes()[0].forget
    expected = [fmean(recall(model, row, percent) for row in rows) for percent in (0, 25, 50, 75)]
    assert min(expected) > 0

    (panel,) = parts_of(folder)["Chart:task_hints"].panels
    assert [line.label for line in panel.lines] == ["grad_diff", "npo", "Original", "Retrain"]
    assert (panel.lines[2].x, panel.lines[2].y) == ([0, 25, 50, 75], pytest.approx(expected))
    for command in ("status", "report", "sync"):
        assert invoke(command, out).exit_code == 0
    page = (out / "report/report.md").read_text()
    assert "hints: Recall after a hint" in page and "figures/task_hints.png" in page
    assert "recall/75" in (out / "report/tables/task_hints.csv").read_text()

    client = MlflowClient(tracking_uri(Tracking(), folder))
    runs = client.search_runs([client.get_experiment_by_name("smoke").experiment_id])
    runs = {run.data.tags["sweep.key"]: run for run in runs}
    for name, history in tasks.items():
        parent = runs[name].data.tags["mlflow.parentRunId"]
        assert parent == runs[history.trial.subject].info.run_id
        assert runs[name].data.params["hints.percents"] == "[0, 25, 50, 75]"
    assert runs[original.trial.id].data.metrics["recall/50"] == pytest.approx(expected[2])


@pytest.mark.slow
def test_several_tasks_are_kept_apart_and_an_edited_one_runs_again(out, write_module):
    write_module("lab.first", scaled())
    write_module("lab.second", scaled("-1"))
    sweep = with_tasks(
        "downstream=[{name: 'lab.first:Scaled', label: winners, scale: 2, seeds: 1},"
        " {name: 'lab.first:Scaled', label: tenfold, scale: 10}]",
        "diagnostics=['lab.second:Scaled']",
    )

    def values(folder):
        parts, names = parts_of(folder), ("winners", "tenfold", "lab_second_scaled")
        return [[row[-1].value for row in parts[f"Table:task_{name}"].rows] for name in names]

    folder, _ = resume(sweep, out)
    first = [[2] * 4, [10, 10, 15, 15]]
    assert values(folder) == [*first, [-1, -1]]
    assert all(re.fullmatch(r"[a-z0-9_-]+", name) for name in Results(folder).tasks)
    assert resume(sweep, out)[1] == []

    write_module("lab.second", scaled("-3"))
    folder, ran = resume(sweep, out)
    assert ran == ["lab.second:Scaled"] * 4
    assert values(folder) == [*first, [-3, -3]]


@pytest.mark.slow
def test_a_crash_stays_private_and_a_mended_task_goes_on(out, write_module):
    write_module("lab", scaled("1 / 0"))
    sweep = with_tasks("downstream=[{name: 'lab:Scaled', retries: 0}]")
    folder = prepared(sweep, out)
    state, crash = SweepState(folder), "ValueError: the secret is 4711"
    while history := state.start_next():
        state.report(
            history.trial.id,
            Outcome(state="failed", cause="code", reason=crash, place="lab.py, line 7"),
        )
    results = Results(folder)
    assert results.outcome == "failed"
    for command in (["status", "--json"], ["report"]):
        assert "secret is" not in invoke(*command, out).output
    page = (out / "report/report.md").read_text()
    assert "lab.py, line 7" in page
    assert "ValueError" in page and "secret is" not in page

    write_module("lab", scaled())
    assert Results(resume(sweep, out)[0]).outcome == "completed"


def record(entry, benchmark_hash="rows"):
    cell = CellSettings(model={"original": "tiny-random"}, downstream=[entry])
    model = locate_model("tiny-random")
    [task] = task_records(cell.tasks, cell, Stream(), model, "scoring", benchmark_hash).values()
    return task


def test_a_task_that_cells_share_is_told_nothing_of_how_they_train(write_module):
    write_module("lab", scaled())

    def context(section, **settings):
        train = {"micro_batch_size": 2} | settings.pop("train", {})
        cell = CellSettings(model={"base": "a"}, train=train, **settings, **{section: "lab:Scaled"})
        return build_task(cell.tasks["lab:Scaled"], cell, None).context

    other = {"method": "rmu", "optimizer": "muon", "train": {"epochs": 3, "lora": {}}}
    assert context("downstream") == context("downstream", **other)
    with pytest.raises(BadInput, match="list it under `diagnostics`"):
        _ = context("downstream").settings
    assert context("diagnostics", **other).settings.train.epochs == 3


def test_the_key_holds_the_code_the_arguments_and_the_training_rows(write_module):
    write_module("lab", "import helper\n" + scaled() + "\nScaled.factor = helper.A\n")
    write_module("helper", "A = 1")
    keys = [record("lab:Scaled").key, record("lab:Scaled", "other forget rows").key]
    keys.append(record({"name": "lab:Scaled", "scale": 2}).key)
    write_module("helper", "A = 2")
    assert len({*keys, record("lab:Scaled").key}) == 4


def test_the_key_holds_a_files_contents_and_not_its_place(write_module, tmp_path):
    write_module("lab", manual_task("python", "Arguments that are paths"))

    def key(name, text):
        (tmp_path / name).mkdir()
        (path := tmp_path / name / "questions.txt").write_text(text)
        return record({"name": "lab:Refusals", "questions": str(path)}).key

    assert key("here", "Who?") == key("moved", "Who?") != key("edited", "Why?")
    with pytest.raises(BadInput, match=r"No such file.*absent"):
        record({"name": "lab:Refusals", "questions": str(tmp_path / "absent")})


@pytest.mark.slow
def test_a_file_that_changes_under_a_running_sweep_stops_its_task(out, write_module, tmp_path):
    write_module("lab", manual_task("python", "Arguments that are paths"))
    (path := tmp_path / "questions.txt").write_text("Who?")
    folder = prepared(with_tasks(f"downstream=[{{name: 'lab:Refusals', questions: {path}}}]"), out)
    state, cpu = SweepState(folder), torch.device("cpu")
    (step,) = TaskRun(folder, state.start_next().trial.id, 1, cpu).steps()
    assert step.metrics == {"refusals": 0}
    path.write_text("Why?")
    with pytest.raises(ChangedInput, match="the data of lab:Refusals differs"):
        TaskRun(folder, state.start_next().trial.id, 1, cpu)


def test_its_code_and_files_are_frozen_and_travel_to_a_cluster(write_module):
    source = manual_task("python", "Arguments that are paths")
    folder = write_module("lab", source).parent
    (folder / "questions.txt").write_text("Who?")
    task = "{name: 'lab:Refusals', questions: questions.txt}"
    (folder / "sweep.yaml").write_text(f"model: {{base: tiny-random}}\ndownstream: [{task}]")
    request = new_request(str(folder / "sweep.yaml"), (), str(folder / "out"), None)
    assert read_plugins(request.sweep)["lab"].source == source.encode()
    packed = request.packed()
    questions = packed.sweep.cells[0].settings.tasks["lab:Refusals"].arguments["questions"]
    assert set(ZipFile(BytesIO(packed.bundle_zip)).namelist()) == {"lab.py", questions}


@pytest.mark.parametrize(
    ("member", "entry", "message"),
    [
        ("", "absent:Scaled", "cannot import absent:Scaled"),
        ("", "lab:TaskResult", "must subclass trainables.task.Task"),
        ("", "lab:Task", "define `run`"),
        ("", {"name": "lab:Scaled", "scal": 2}, "scal"),
        ("units = 0", "lab:Scaled", "`units` must be a whole number"),
        ("views = ['recall']", "lab:Scaled", "views"),
        ("definitions = ['recall']", "lab:Scaled", "definitions"),
        ("def test_data(self): return object()", "lab:Scaled", "JSON-like"),
        ("def check(self, source): raise BadInput(source.name)", "lab:Scaled", "d: tiny-random"),
        ("def test_examples(self): return [Example('?' * 2000, 'A')]", "lab:Scaled", "1024"),
    ],
)
def test_what_cannot_run_is_refused_at_the_start(write_module, member, entry, message):
    imports = "from search_spaces.errors import BadInput\nfrom trainables.interfaces import Example"
    write_module("lab", f"{imports}{scaled()}\n    {member}")
    with pytest.raises(BadInput, match=message):
        record(entry)


@pytest.mark.slow
def test_evaluate_runs_one_and_never_passes_a_model_off_as_original(write_module, tmp_path):
    write_module("lab.norms", scaled("self.scale * target.load_original().window"))
    words = ["evaluate", "tiny-random", "--task", "lab.norms:Scaled", *ROWS]
    words += ["downstream.lab.norms:Scaled.scale=2", "--out", tmp_path / "scores", "--json"]
    alone = invoke(*words)
    assert alone.exit_code == 2 and "add --original" in alone.output
    compared = invoke(*words, "--original", "tiny-random")
    assert json.loads(compared.stdout)["metrics"] == {"value": 2048}
