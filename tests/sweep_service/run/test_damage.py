"""A damaged run folder gives what the whole one gave, or a refusal whose way out works."""

import copy
import io
import json
import math
import shutil
import sqlite3
import zipfile
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import save_file

from search_spaces.errors import BadInput
from sweep_service.cli import main
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.report_files import replace_report
from sweep_service.run.resume import read_stored_sweep
from sweep_service.scheduling.retention import removable_files
from sweep_service.scheduling.sweep_state import SweepState
from sweep_service.tracking.store import set_aside_if_damaged
from tests.support.damage import EDITS, damages_of, strip_to_format_2, suffering, zeroed
from tests.support.scripted_trials import RATES, cell_of, drive, folder_of, peak_at
from tests.support.sweeps import prepared, run_inline, small_sweep
from tests.support.training import checkpointer
from trainables.benchmarks.factory import open_benchmark
from trainables.method import Context, State
from trainables.modeling.loading.pretrained import load_module
from trainables.modeling.loading.tiny import tiny_tokenizer
from trainables.runtime.stored_models import StoredWeights, fetch_model
from trainables.runtime.tensor_files import cached_tensor, save_tensors
from trainables.store.files import local as store_files
from trainables.store.folder import RunFolder
from trainables.store.lease import live_lease
from trainables.store.records import Step

pytestmark = pytest.mark.slow

MODEL = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
SWEEP = ("seeds=[0,1]", "search.trials=2", "benchmark.retain_rows=2", "model.finetune.epochs=1")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A finished folder with a file of every kind, to be copied."""
    run = tmp_path_factory.mktemp("whole")
    folder = run_inline(small_sweep(*SWEEP), run)
    runs = [result.trial.id for result in Results(folder).cells[0].runs]
    save_tensors(folder.files, folder.trial(runs[0]).snapshot(1), {"w": torch.ones(999)})
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as carried:
        carried.writestr("rows.csv", "question,answer\n" * 50)
    folder.files.write("carried.zip", archive.getvalue())
    manifest = folder.manifest.model_copy(update={"carries": True})
    folder.write_manifest(manifest, manifest.sweep_file)
    report = json.dumps({"state": "completed", "cells": [{"trials": runs}]})
    replace_report(
        folder, {"report.json": report.encode(), "sweep.yaml": manifest.sweep_file.encode()}
    )
    lease = {"holder": "gone", "host": "elsewhere", "pid": 1, "renewed": 0}
    folder.files.write("leases/000001.json", json.dumps(lease))
    return run


@pytest.fixture
def run(whole, tmp_path, monkeypatch):
    monkeypatch.setattr("trainables.store.lease.LIFE_SECONDS", 0)  # Its driver is known to be gone.
    return shutil.copytree(whole, tmp_path / "run")


def table(folder):
    results = Results(folder)
    cells = [
        ([e.trial.id for e in result.runs], result.lr, result.metrics) for result in results.cells
    ]
    return results.outcome, cells, [group.references for group in results.groups]


def winners(folder):
    return [folder.trial(result.trial.id) for result in Results(folder).cells[0].runs]


def readers(clean):
    """By the files that they open: all that reports, exports, tasks and resuming read."""
    cell, winner = clean.manifest.cells[0], winners(clean)[0].record().id
    original, benchmark = cell.references["original"].model, open_benchmark(cell.settings.benchmark)
    with fetch_model(clean, original) as local:
        start = load_module(local).state_dict() | {"w": torch.ones(999)}

    def records(folder):
        spare = removable_files(folder, folder.histories(), thorough=True)
        assert not any(finalist.weights in spare for finalist in winners(clean))
        return table(folder), live_lease(folder.files)

    def examples(folder):
        name = cell.references["retrain"].scored_by
        return folder.final_examples(cell, name, benchmark.aggregate)

    def weights(path, folder):
        (stored := StoredWeights(folder, path)).check_against(start)
        return {name: each.numpy().tobytes() for name, each in stored.items()}

    def model(folder):
        with fetch_model(folder, original) as local:
            return [Path(local.name, name).read_bytes() for name in MODEL]

    trial_folder, built = clean.trial(winner), clean.trial(original.built_by)
    scores = clean.trial(cell.references["retrain"].scored_by)
    confirm = clean.trial(f"{winner}-seed1")
    loser = next(
        n for n, run in clean.histories().items() if run.trial.runs_method and winner not in n
    )
    within = ("", "trial.json", "attempts", "attempts/0001.json", "outcomes", "outcomes/0001.json")
    within += ("steps", "steps/000001.json", "steps/000002.json")
    plain = [trial_folder.path(name) for name in within] + [
        confirm.root,
        confirm.path("steps/000002.json"),
    ]
    plain += [
        f"trials/{loser}",
        scores.root,
        scores.path("steps/000001.json"),
        built.root,
        "trials",
    ]
    plain += ["manifest.json", "leases", "leases/000001.json", "report", "report/report.json"]
    plain += ["cache", "trial-index", f"trial-index/{winner}.json"]
    return {
        **dict.fromkeys(plain, records),
        **dict.fromkeys(
            [scores.path("examples"), scores.path("examples/000001-1.jsonl")], examples
        ),
        **{
            path: partial(weights, path)
            for path in (trial_folder.weights, trial_folder.snapshot(1))
        },
        **dict.fromkeys([f"{built.model}/{name}" for name in ("", *MODEL)], model),
        f"trial-index/models/{original.built_by}.json": model,
        "sweep.yaml": read_stored_sweep,
        "carried.zip": RunFolder.read_bundle,
    }


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Of means over a split that is gone.
@pytest.mark.parametrize("version", [3, 2])
def test_every_damage_to_every_kind_of_file_is_harmless_or_named(whole, run, tmp_path, version):
    if version == 2:
        strip_to_format_2(run)
    faults, refused = [], 0
    for name, read in readers(RunFolder(str(whole))).items():
        path = run / name
        expected = read(RunFolder(str(whole)))
        for damage in damages_of(path) if path.exists() else ():
            if (version, name, damage) == (2, "carried.zip", "deleted"):
                continue  # Nothing says that there was one; resuming then lacks the rows.
            with suffering(path, damage, tmp_path / "aside"):
                try:
                    if read(RunFolder(str(run))) != expected:
                        faults.append((name, damage, "another result"))
                except BadInput as refusal:
                    refused += 1
                    if str(path) not in str(refusal) or damage == "duplicated":
                        faults.append((name, damage, str(refusal)))
    assert faults == []
    assert refused > 60


@pytest.mark.parametrize(
    "command", ["status", "report", "gc", "sync", "export", "resume", "replay"]
)
def test_each_command_refuses_by_name_and_changes_nothing(run, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(run / "leases")
    name = (
        "manifest.json"
        if command == "resume"
        else winners(RunFolder(str(run)))[0].path("steps/000002.json")
    )
    (run / name).write_text((run / name).read_text().replace('"agg', '"Agg'))
    before = RunFolder(str(run)).files.sizes()
    done = CliRunner().invoke(main, [command, str(run)])
    assert (done.exit_code, str(run / name) in done.output) == (2, True)
    assert RunFolder(str(run)).files.sizes() == before


@pytest.mark.parametrize(
    ("version", "lost"), [(3, "winner"), (3, "build"), (3, "scores"), (2, "winner"), (2, "loser")]
)
def test_resuming_repeats_a_lost_trial_and_gives_the_same_table(whole, run, version, lost):
    clean = RunFolder(str(whole))
    references, kept = clean.manifest.cells[0].references, winners(clean)
    searches = {run.trial.id for run in Results(clean).cells[0].ranking.searches}
    name = {
        "winner": kept[0].record().id,
        "loser": min(searches - {kept[0].record().id}),
        "build": references["original"].model.built_by,
        "scores": references["retrain"].scored_by,
    }[lost]
    shutil.rmtree((strip_to_format_2(run) if version == 2 else run) / "trials" / name)
    with pytest.raises(BadInput, match=f"{name} is missing.*sweep resume"):
        table(RunFolder(str(run)))
    folder = prepared(small_sweep(*SWEEP), run)
    assert not any(
        each.weights in removable_files(folder, folder.histories(), True) for each in kept
    )
    ran = set()
    folder = run_inline(small_sweep(*SWEEP), run, lambda trial, _: ran.add(trial.id))
    assert (ran, table(folder)) == ({name}, table(clean))
    assert all(folder.files.read(each.weights) for each in kept)


def test_a_model_that_is_built_otherwise_the_second_time_is_refused(run, monkeypatch):
    name = RunFolder(str(run)).manifest.cells[0].references["original"].model.built_by
    shutil.rmtree(run / "trials" / name)

    def rounding_otherwise(model, *others):
        next(model.module.parameters()).detach().add_(1e-6)
        return Context(model, *others)

    monkeypatch.setattr("trainables.runtime.trial_run.Context", rounding_otherwise)
    with pytest.raises(BadInput, match=f"{name}/model .* came out otherwise.*another --out"):
        run_inline(small_sweep(*SWEEP), run)


def test_an_old_built_model_must_have_its_bases_template(run, monkeypatch):
    folder, tokenizer = RunFolder(str(strip_to_format_2(run))), copy.copy(tiny_tokenizer())
    tokenizer.chat_template = "{{ messages[0].content }}\n{{ messages[1].content }}"
    monkeypatch.setattr(
        "trainables.modeling.loading.pretrained.tiny_tokenizer", lambda _: tokenizer
    )
    original = folder.manifest.cells[0].references["original"].model
    path = run / folder.trial(original.built_by).model / "chat_template.jinja"
    path.write_text(tokenizer.chat_template)
    with fetch_model(folder, original):
        pass
    for damage in ("deleted", "cut at a line", "halved"):
        refused = pytest.raises(BadInput, match=r"chat_template\.jinja .* another --out")
        with suffering(path, damage, run.parent / "aside"), refused, fetch_model(folder, original):
            pass


def test_a_paused_trial_waits_for_the_lost_scores_that_it_is_measured_against(tmp_path):
    folder = folder_of(tmp_path, cell_of().model_copy(update={"against": "original"}))
    drive(SweepState(folder), peak_at(RATES[3]), reports=2)
    shutil.rmtree(tmp_path / "trials/original")
    folder.repair()
    assert [run.trial.id for run in iter(SweepState(folder).start_next, None)] == ["original"]


def test_no_kill_between_two_writes_looks_like_damage(tmp_path, monkeypatch):
    """A reader beside a driver sees the same states."""
    folder = folder_of(tmp_path, cell_of(3, lr=RATES[2:6], settings={"seeds": [0, 1]}))
    write, states = store_files.LocalFiles.write, set()

    def watched(*arguments):
        write(*arguments)
        states.update(run.state for run in RunFolder(str(tmp_path)).histories().values())

    monkeypatch.setattr(store_files.LocalFiles, "write", watched)
    drive(
        SweepState(folder), lambda lr, done, trial: None if lr == RATES[5] else lr * done, slots=2
    )
    assert states >= {"pending", "running", "completed", "diverged"}


@pytest.mark.parametrize("lost", ["outcomes", "steps/000001.json"])
def test_a_seed_that_diverged_is_not_forgotten(tmp_path, lost):
    folder = folder_of(tmp_path, cell_of(3, lr=RATES[0], settings={"seeds": [0, 1]}))
    drive(SweepState(folder), lambda lr, done, trial: None if (trial.seed, done) == (1, 2) else 1.0)
    folder.files.remove(f"trials/cell-000-seed1/{lost}")
    if lost == "outcomes":
        assert folder.histories()["cell-000-seed1"].state == "diverged"
    else:
        with pytest.raises(BadInput, match=f"{lost} is missing"):
            folder.histories()


@pytest.mark.parametrize("kind", ["attempts", "outcomes"])
def test_a_record_copied_to_the_next_number_revives_no_diverged_seed(tmp_path, kind):
    folder = folder_of(tmp_path, cell_of(3, lr=RATES[0], settings={"seeds": [0, 1]}))
    drive(SweepState(folder), lambda lr, done, trial: None if (trial.seed, done) == (1, 2) else 1.0)
    place = tmp_path / "trials/cell-000-seed1" / kind
    shutil.copy(place / "0001.json", place / "0002.json")
    assert Results(folder).cells[0].lost_seeds == {"1": "diverged"}


def test_a_logged_value_that_is_not_finite_is_no_damage(tmp_path):
    trial_folder = RunFolder(str(tmp_path)).trial("t")
    trial_folder.add_step(
        Step(done=1, logged={"ratio": math.nan, "perplexity": math.inf, "loss": 2.0})
    )
    (tmp_path / "trials/t/steps/000002.json").write_text(
        '{"done": 2, "logged": {"ratio": null, "loss": 1.0}}'  # As formats 1 and 2 have it.
    )
    assert [trial_folder.step(done).logged for done in (1, 2)] == [{"loss": 2.0}, {"loss": 1.0}]


@pytest.mark.parametrize("damage", [*EDITS, "without a checksum"])
def test_a_cached_value_that_cannot_be_verified_is_computed_again(tmp_path, damage):
    files, values = RunFolder(str(tmp_path)).files, torch.arange(1.0, 999)
    cached_tensor(files, 1, "key", lambda: values)
    (path,) = tmp_path.glob("cache/*.safetensors")
    if damage in EDITS:
        path.write_bytes(EDITS[damage](path.read_bytes()))
    else:
        save_file({"values": -values}, path)
    assert torch.equal(cached_tensor(files, 1, "key", lambda: values), values)
    assert torch.equal(cached_tensor(files, 1, "key", pytest.fail), values)


def test_a_damaged_checkpoint_is_not_resumed_from(tmp_path):
    folder, values = RunFolder(str(tmp_path / "run")), torch.arange(1.0, 9999)
    checkpoints = checkpointer(folder, "t")
    checkpoints.save(1, 1, State({"w": values}, {"moments": values}))
    for path in map(Path, map(folder.files.full_path, folder.files.sizes())):
        for damage in damages_of(path):
            with suffering(path, damage, tmp_path / "aside"):
                assert (checkpoints.latest() is None) == (damage != "duplicated"), (path, damage)


def test_a_checkpoint_beyond_the_stored_steps_is_dropped(tmp_path):
    folder = folder_of(tmp_path, cell_of(lr=RATES[0]))
    drive(SweepState(folder), peak_at(RATES[0]), reports=3)
    trial_folder = folder.trial("cell-000")
    checkpointer(folder, "cell-000").save(2, 1, State({"w": torch.ones(1)}, {}))
    assert not removable_files(folder, folder.histories())
    folder.files.remove(trial_folder.path("steps/000002.json"))
    assert trial_folder.path("commits/000002.json") in removable_files(folder, folder.histories())


def test_the_sweep_file_may_be_edited_as_overrides_may(run):
    path, folder = run / "sweep.yaml", RunFolder(str(run))
    written = read_stored_sweep(folder)
    path.write_text(json.dumps(written | {"seeds": [0, 1, 2]}))
    assert read_stored_sweep(folder)["seeds"] == [0, 1, 2]
    path.write_text(json.dumps(written | {"seeds": [3]}))
    with pytest.raises(BadInput, match=r"sweep\.yaml is damaged, or edited .*seeds.*delete it"):
        read_stored_sweep(folder)
    path.unlink()
    assert read_stored_sweep(folder) == written


def test_a_damaged_mlflow_database_makes_way_for_a_new_one(tmp_path):
    path, folder = tmp_path / "mlflow.db", RunFolder(str(tmp_path))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE metrics (key TEXT PRIMARY KEY)")
        database.executemany("INSERT INTO metrics VALUES (?)", ((str(n),) for n in range(9999)))
    content = path.read_bytes()
    set_aside_if_damaged(folder)
    assert path.read_bytes() == content
    broken = [content[: len(content) // 2], zeroed(content, 0, 1), zeroed(content, 0.6, 0.7)]
    for each in broken:
        path.write_bytes(each)
        set_aside_if_damaged(folder)
    assert [file.read_bytes() for file in sorted(tmp_path.iterdir())] == broken
    assert not path.exists()
