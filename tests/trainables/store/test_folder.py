import json
import os
import socket
import time

import pytest

from search_spaces.errors import BadInput
from trainables.store.files import Files
from trainables.store.folder import RunFolder
from trainables.store.lease import Lease, leased, live_lease
from trainables.store.records import Checkpoint, Outcome, Step, Trial


def test_a_file_appears_whole_or_not_at_all(tmp_path):
    files = Files(str(tmp_path / "odd [name]*"))
    files.write("a/b", "old")
    with pytest.raises(OSError, match="full"), files.staged("a/b") as draft:
        draft.write_text("half")
        assert files.names("a") == ["b"]
        raise OSError("full")
    assert files.read("a/b") == b"old"
    assert [path.name for path in files.local("a").iterdir()] == ["b"]


def test_a_later_attempt_clears_the_outcome_and_keeps_the_steps(tmp_path):
    trial = RunFolder(str(tmp_path)).trial("t")
    trial.issue(Trial(id="t", cell="c", stage="search", total=2))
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
        folder.files.write(trial.path(f"checkpoints/{done}/state"), "x")
        if done != 2:
            trial.commit(Checkpoint(done=done, files=f"checkpoints/{done}", sharding=""))
    assert trial.checkpoint().done == 3
    assert folder.files.names(trial.path("checkpoints")) == ["3"]


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(BadInput, match="format 2"):
        _ = RunFolder(str(tmp_path)).manifest


def test_a_second_driver_is_refused_until_the_first_has_left(tmp_path):
    files = Files(str(tmp_path))
    with leased(files), pytest.raises(BadInput, match=f"process {os.getpid()}"), leased(files):
        pass
    assert live_lease(files) is None


@pytest.mark.parametrize(
    ("host", "seconds", "live"),
    [(socket.gethostname(), 60, False), ("elsewhere", 60, True), ("elsewhere", -1, False)],
)
def test_a_dead_drivers_lease_lapses(tmp_path, host, seconds, live):
    files = Files(str(tmp_path))
    lease = Lease(host=host, pid=2**22 + 1, expires=time.time() + seconds)
    files.write("lease.json", lease.model_dump_json())
    assert (live_lease(files) is not None) == live
