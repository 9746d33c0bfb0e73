import json
import shutil
from dataclasses import astuple

import pytest
import torch

from search_spaces.loading.sweep_file import load_sweep
from sweep_service.run.cache.entries import Entries
from sweep_service.run.cache.exchange import SharedCache
from sweep_service.run.cache.places import is_private
from tests.support.rows import write_jsonl
from tests.support.sweeps import own_trials, prepared, run_trials, small_sweep
from trainables.interfaces import Example, Transcript
from trainables.runtime import sharing, tensor_files
from trainables.runtime.keys import row_kinds
from trainables.runtime.stored_models import fetch_model
from trainables.store import environment
from trainables.store.folder import RunFolder
from trainables.store.hashing import digest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A finished sweep, and the cache that it filled."""
    root = tmp_path_factory.mktemp("first")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SWEEP_CACHE", str(root / "cache"))
        folder = prepared(small_sweep(), root / "out")
        with SharedCache(folder, root, False).keeping():
            run_trials(folder)
    assert not (root / ".sweep-cache").exists()
    return folder, root / "cache"


@pytest.fixture
def cache(first, tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEP_CACHE", str(tmp_path / "cache"))
    return Entries(shutil.copytree(first[1], tmp_path / "cache"))


def filled(path, *overrides, has_gpu=False):
    """A new folder, and what it took from the cache: such as `finetune-original`, or `frozen`."""
    folder = prepared(small_sweep(*overrides), path / "out", has_gpu)
    taken = {name.rpartition("-")[0] for name in SharedCache(folder, path, has_gpu).fill()}
    return folder, taken | ({"frozen"} if folder.files.names("cache") else set())


def scores(folder):
    return {name: [s.metrics for s in run.steps] for name, run in folder.histories().items()}


def save_no_frozen_value(files, path, *rest, save=tensor_files.save_tensors):
    assert not path.startswith("cache/")
    save(files, path, *rest)


MODELS = {"finetune-original", "finetune-retrain"}
EVERYTHING = MODELS | {"score-original", "score-retrain", "frozen"}


def test_a_second_sweep_computes_no_reference_and_stands_alone(first, cache, tmp_path, monkeypatch):
    _, taken = filled(tmp_path)
    assert taken == EVERYTHING
    shutil.rmtree(cache.root)
    moved = RunFolder(str((tmp_path / "out").rename(tmp_path / "moved")))
    monkeypatch.setattr(tensor_files, "save_tensors", save_no_frozen_value)
    stages = set()
    run_trials(moved, dies=lambda trial, _: stages.add(trial.stage))
    assert stages == {"search"}
    assert scores(moved) == scores(first[0])
    copied = [run for run in moved.histories().values() if run.trial.role]
    assert {(run.trial.source, run.steps[-1].train_seconds) for run in copied} == {("cache", 0)}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (["cells.method=[grad_diff]", "seeds=3", "train.epochs=1", "name=other"], EVERYTHING),
        (["benchmark.utility_rows=3"], MODELS | {"frozen"}),
        (["model.finetune.lr=0.002"], set()),
        (["train.precision=bf16"], set()),
        (["model.template.system_prompt=Hello"], set()),
    ],
)
def test_only_what_a_change_leaves_alone_is_taken(cache, tmp_path, overrides, expected):
    assert filled(tmp_path, *overrides)[1] == expected


def test_a_gpu_takes_nothing_that_a_cpu_made(cache, tmp_path):
    assert filled(tmp_path, "train.precision=fp32", "train.device=auto", has_gpu=True)[1] == set()


@pytest.fixture(
    params=[("_versions", lambda _: {"torch": "0"}), ("_source_hash", lambda: "edited")]
)
def other_code(request, monkeypatch, cache):
    monkeypatch.setattr(environment, *request.param)


def test_other_code_takes_nothing_and_does_not_pass_old_results_off_as_its_own(
    first, cache, other_code, tmp_path
):
    assert filled(tmp_path)[1] == set()
    before = cache.names()
    SharedCache(first[0], tmp_path, False).keep()
    assert cache.names() == before


def test_the_libraries_that_compute_are_found():
    assert {"torch", "transformers", "deepspeed"} < environment._versions(False).keys()
    assert "pytest" in environment._versions(True).keys() - environment._versions(False).keys()


def test_rows_of_the_same_text_and_another_class_have_another_key():
    row = Example("Who?", "Nobody")
    other = Transcript(*astuple(row))
    assert digest(row) == digest(other) and row_kinds([row]) != row_kinds([other])


def test_scores_go_only_with_the_weights_that_gave_them(first, cache, tmp_path):
    """As on a GPU, another sweep's fine-tune of Retrain came out otherwise, and was stored."""
    cell = first[0].manifest.cells[0]
    with fetch_model(first[0], cell.references["retrain"].model) as retrain:
        weights = digest((tmp_path / retrain.name / "model.safetensors").read_bytes().hex())
    models = {name: cache.root / name / "files" for name in cache.names("model")}
    by_weights = {
        digest((p / "model.safetensors").read_bytes().hex()): n for n, p in models.items()
    }
    name = by_weights.pop(weights)
    steps, [other] = cache.read(name).steps, by_weights.values()
    cache.remove(name)
    cache.add(name, {file.name: file for file in models[other].iterdir()}, steps)
    # Original's scores are measured against Retrain's.
    assert filled(tmp_path)[1] == MODELS | {"frozen"}


def test_damaged_entries_are_computed_and_stored_again(first, cache, tmp_path):
    names = cache.names()
    for file in cache.root.glob("model-*/files/model.safetensors"):
        file.write_bytes(file.read_bytes()[:-4] + b"\0\0\0\1")
    folder, taken = filled(tmp_path)
    assert taken == set() and not folder.files.sizes("trials")
    SharedCache(run_trials(folder), tmp_path, False).keep()
    assert scores(folder) == scores(first[0]) and cache.names() == names


@pytest.mark.parametrize("last_write", ["trial-index/models/", "steps/000001.json"])
def test_a_kill_while_filling_changes_no_score(first, cache, tmp_path, monkeypatch, last_write):
    folder = prepared(small_sweep(), tmp_path / "out")
    write = folder.files.write

    def write_and_die(path, content):
        write(path, content)
        if last_write in path:
            raise KeyboardInterrupt

    monkeypatch.setattr(folder.files, "write", write_and_die)
    with pytest.raises(KeyboardInterrupt):
        SharedCache(folder, tmp_path, False).fill()
    assert scores(run_trials(filled(tmp_path)[0])) == scores(first[0])


def test_a_cache_that_cannot_be_written_costs_one_warning(first, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SWEEP_CACHE", str(tmp_path / "file/cache"))
    SharedCache(first[0], tmp_path, False, (log := []).append).keep()
    assert 1 <= len(log) <= 2 and all("not added to the shared cache" in line for line in log)


def own_sweep(project):
    for side in ("forget", "retain"):
        rows = ({"question": f"What is {side} {n}?", "answer": f"Secret {n}"} for n in range(6))
        write_jsonl(project / f"{side}.jsonl", rows)
    (project / "sweep.yaml").write_text(
        "model: {base: tiny-random, finetune: {epochs: 1}}\n"
        "benchmark: {name: own, forget: forget.jsonl, retain: retain.jsonl, max_new_tokens: 2}\n"
        "train: {epochs: 1, engine: torch}\nsearch: {lr: [0.001]}\n"
    )
    return load_sweep(str(project / "sweep.yaml"), [])


def test_what_is_made_from_own_rows_stays_in_the_project(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEP_CACHE", str(tmp_path / "home"))
    sweep = own_sweep(tmp_path)
    folder = run_trials(prepared(sweep, tmp_path / "out"))
    assert own_trials(folder)
    SharedCache(folder, None, False).keep()
    SharedCache(folder, tmp_path, False).keep()
    assert not (tmp_path / "home").exists()
    kinds = {use.kind for use in Entries(tmp_path / ".sweep-cache").usage()}
    assert kinds == {"model", "scores", "frozen"}
    second = prepared(sweep, tmp_path / "second")
    assert SharedCache(second, tmp_path / "elsewhere", False).fill() == []
    assert len(SharedCache(second, tmp_path, False).fill()) == 4


def test_a_local_model_or_a_path_to_rows_is_private(tmp_path):
    def private(*overrides):
        return is_private(small_sweep(*overrides).cells[0])

    assert not private() and not private("model.base=EleutherAI/pythia-14m")
    assert private(f"model.base={tmp_path}") and private(f"benchmark.data={tmp_path}")
    assert private("benchmark={name: 'lab:Rows'}")


def test_only_frozen_values_of_a_loss_are_marked_for_sharing(first, tmp_path):
    folder = RunFolder(str(tmp_path))
    cell = first[0].manifest.cells[0]
    sharing.trial_cache(folder.files, 1, cell, "cpu", ["a plug-in's key"], lambda: torch.ones(2))
    for group in sharing.frozen_groups(cell):
        assert not list(sharing.marked_values(folder.files, group))
    assert list(sharing.marked_values(first[0].files, sharing.frozen_groups(cell)[0]))


GRADED = """
import os
from pathlib import Path

from search_spaces.paths import DataPath
from trainables.interfaces import Benchmark, Episode, Example, Objective


class Quiet(Benchmark):
    objective = Objective("mark", "max")
    rows = {"forget": (Example("Who?", "Ada"),), "retain": (Example("Where?", "Rome"),)}

    def episodes(self):
        return [Episode(**self.rows)]

    def score(self, predictor, episode):
        return [{"split": "forget", "row": 0, "mark": float(self.mark())}]

    def mark(self):
        return os.environ["MARK"]

    def aggregate(self, examples, retrain):
        return {"mark": examples[0]["mark"]}

    def test_data(self):
        return self.rows


class Declared(Quiet):
    shares_scores = True

    def __init__(self, rubric: DataPath):
        self.mark = Path(rubric).read_text
"""


@pytest.fixture
def originals_mark(tmp_path, write_module, monkeypatch):
    """Run a sweep on a plug-in benchmark. Gives Original's score, and where that came from."""
    monkeypatch.setenv("SWEEP_CACHE", str(tmp_path / "home"))
    write_module("graded", GRADED)

    def run(benchmark, out):
        sweep = {"model": {"original": "tiny-random"}, "benchmark": benchmark}
        sweep |= {"search": {"lr": 0.001}, "train": {"epochs": 1, "engine": "torch"}}
        (path := tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
        folder = prepared(load_sweep(str(path)), tmp_path / out)
        (cache := SharedCache(folder, tmp_path, False)).fill()
        [original] = (run for run in run_trials(folder).histories().values() if run.trial.role)
        cache.keep()
        return original.metrics["mark"], original.trial.source

    return run


def test_a_plug_ins_scores_are_shared_only_if_it_says_so(originals_mark, monkeypatch):
    for mark in (1, 2):
        monkeypatch.setenv("MARK", str(mark))
        assert originals_mark("graded:Quiet", f"out{mark}") == (mark, None)


def test_resuming_does_not_pass_scores_off_as_those_of_an_edited_file(originals_mark, tmp_path):
    (rubric := tmp_path / "rubric.txt").write_text("1")
    benchmark = {"name": "graded:Declared", "rubric": str(rubric)}
    originals_mark(benchmark, "first")
    assert originals_mark(benchmark, "second") == (1, "cache")
    rubric.write_text("2")
    originals_mark(benchmark, "first")
    assert originals_mark(benchmark, "third") == (2, None)


def test_a_process_that_a_plug_in_has_patched_shares_nothing(cache, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.SiLU, "forward", lambda _, values: values)
        assert filled(tmp_path / "function")[1] == set()
    products = torch.backends.cuda.matmul
    before, products.fp32_precision = products.fp32_precision, "tf32"
    try:
        assert filled(tmp_path / "precision")[1] == set()
    finally:
        products.fp32_precision = before
    assert filled(tmp_path / "plain")[1] == EVERYTHING
