from trainables.store.folder import RunFolder
from trainables.store.records import Checkpoint, Outcome, Step, Trial


def test_a_later_attempt_clears_the_outcome_and_keeps_the_steps(tmp_path):
    trial = RunFolder(str(tmp_path)).trial("t")
    trial.create(Trial(id="t", cell="c", stage="search", total=2))
    trial.start(1)
    first = trial.add_step(Step(done=1, logged={"loss": 1}))
    trial.end(1, Outcome(state="failed"))
    assert trial.history().state == "failed"
    trial.start(2)
    assert trial.add_step(Step(done=1, logged={"loss": 2})) == first
    assert (trial.history().state, trial.history().steps) == ("running", (first,))


def test_a_commit_drops_older_and_half_written_checkpoints(tmp_path):
    folder = RunFolder(str(tmp_path))
    trial = folder.trial("t")
    for done in (1, 2, 3):
        name = f"checkpoints/{done:06}-1"
        folder.files.write(trial.path(f"{name}/rank0.pt"), "x")
        if done != 2:
            trial.commit(Checkpoint(done=done, files=name, sharding=""))
    assert trial.checkpoint().done == 3
    assert folder.files.names(trial.path("checkpoints")) == ["000003-1"]
