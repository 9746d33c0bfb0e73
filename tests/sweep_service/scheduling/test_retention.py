import json
import shutil

import pytest
from click.testing import CliRunner

from sweep_service.cli import main
from sweep_service.reporting.analysis.results import Results
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.scripted_trials import RATES, cell_of, drive, folder_of, peak_at
from tests.support.sweeps import own_trials, run_inline, small_sweep
from trainables.store.folder import RunFolder
from trainables.store.layout import INPUTS
from trainables.store.lease import hold_lease

CHECKPOINT = "checkpoints/000001-1/rank0.pt"


def gc(path, *words):
    result = CliRunner().invoke(main, ["gc", str(path), "--json", *words])
    return json.loads(result.stdout)["files"] if result.exit_code == 0 else result.exit_code


def test_gc_frees_the_cache_and_what_kills_left_and_nothing_else(finished, tmp_path):
    folder = RunFolder(str(shutil.copytree(finished.files.url, tmp_path / "copy")))
    before = folder.files.sizes()
    loser = next(n for n in own_trials(folder) if folder.trial(n).weights not in before)
    names = ("weights.safetensors", CHECKPOINT, f".{'0f' * 16}/.tmpAb3dE9")
    left = [*(f"trials/{loser}/{name}" for name in names), f"{INPUTS}/index.json"]
    for name in left:
        folder.files.write(name, "x")
    spare = {*left, *(name for name in before if name.startswith("cache/"))}
    assert len(spare) > len(left)

    assert set(gc(tmp_path / "copy", "--dry-run")) == spare
    with hold_lease(folder.files):
        assert gc(tmp_path / "copy") == 2
    assert set(gc(tmp_path / "copy")) == spare
    assert folder.files.sizes().keys() == before.keys() - spare
    assert [r.metrics for r in Results(folder).cells] == [
        r.metrics for r in Results(finished).cells
    ]


@pytest.mark.slow
def test_a_resumed_sweep_removes_what_a_kill_left_and_keeps_its_winner(tmp_path):
    folder = folder_of(tmp_path, cell_of(1, lr=RATES[:2], pruning="none", settings={"seeds": [0]}))
    drive(SweepState(folder), lambda lr, done, trial: lr)
    loser, winner = sorted(own_trials(folder).values(), key=lambda run: run.trial.lr)
    weights = [folder.trial(run.trial.id).weights for run in (loser, winner)]
    for path in weights:
        folder.files.write(path, "x")
    SweepState(folder).remove_leftovers()
    assert [(tmp_path / path).exists() for path in weights] == [False, True]


def test_a_paused_trial_keeps_its_checkpoint_and_can_do_without_it(tmp_path):
    models = ("model.original=tiny-random", "model.retrain=tiny-random")
    sweep = small_sweep(*models, "train.checkpoint_minutes=0", "train.epochs=3")
    folder = run_inline(sweep, tmp_path, lambda _, step: step.done == 2)
    kept = folder.files.sizes("trials")
    assert any("checkpoints/" in name for name in kept)
    assert gc(tmp_path) and folder.files.sizes("trials") == kept
    shutil.rmtree(next(tmp_path.glob("trials/*/checkpoints")))
    assert Results(run_inline(sweep, tmp_path)).outcome == "completed"


@pytest.mark.parametrize("pruning", ["none", "asha"])
def test_at_every_step_the_disk_holds_only_running_trials_and_the_best(tmp_path, pruning):
    folder, held = folder_of(tmp_path, cell_of(3, pruning=pruning, confirm_top=2)), []

    def score(lr, done, trial):
        """Writes what a rank would, and diverges at the second highest rate."""
        kinds = ("checkpoints", "weights.safetensors")
        held.append([len(list(tmp_path.glob(f"trials/*/{kind}"))) for kind in kinds])
        if (lr, done) == (RATES[-2], 2):
            return None
        trial_folder = folder.trial(trial.id)
        folder.files.write(
            trial_folder.weights if done == 3 else trial_folder.path(CHECKPOINT), "x"
        )
        return peak_at(RATES[3], 3)(lr, done)

    drive(SweepState(folder), score, slots=3)
    assert [max(counts) for counts in zip(*held, strict=True)] == [3, 2]
    assert not list(tmp_path.glob("trials/*/checkpoints"))
