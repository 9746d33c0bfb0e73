import pytest

from sweep_service.scheduling.stalls import StallDetector
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.scripted_trials import cell_of, drive, folder_of, peak_at, step_of
from trainables.store.folder import RunFolder
from trainables.store.records import Outcome


@pytest.fixture
def state(tmp_path):
    """With its reference scored, and two rates to try on batches of 8."""
    settings = {"train": {"retries": 2, "batch_size": 8}}
    cell = cell_of(lr=[1e-5, 1e-4], pruning="none", settings=settings)
    state = SweepState(folder_of(tmp_path, cell))
    drive(state, peak_at(1e-4), reports=1)
    return state


def fail_for_good(state, cause):
    """The first trial, and each of its attempts' halvings."""
    halvings = []
    while not halvings or state.retry_queue:
        history = state.start_next()
        halvings.append(state.folder.trial(history.trial.id).attempt(history.attempts).halvings)
        state.report(history.trial.id, Outcome(state="failed", cause=cause, traceback="trace"))
    return history.trial, halvings


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        ("death", [0] * 3),
        ("error", [0] * 3),
        ("bad_input", [0]),
        ("code", [0]),
        ("memory", [*range(7)]),
    ],
)
def test_attempts_are_bounded_and_needing_less_memory_is_free(state, cause, expected):
    assert fail_for_good(state, cause)[1] == expected


def test_the_others_go_on_and_the_next_driver_tries_again(state):
    failed, _ = fail_for_good(state, "error")
    drive(state, peak_at(1e-4))
    folder = RunFolder(state.folder.files.url)
    assert [run.state for run in folder.histories().values()] == [
        "completed",
        "failed",
        "completed",
    ]
    assert folder.histories()[failed.id].outcome.traceback == "trace"
    again = SweepState(folder).start_next()
    assert (again.trial, again.attempts) == (failed, 4)


def test_a_trial_that_advances_survives_any_number_of_deaths(state):
    for done in range(1, 11):
        trial = state.start_next().trial
        step = step_of(trial.lr, done, 10, 0.5)
        state.folder.trial(trial.id).add_step(step)
        if done < 10:  # The last step is stored, but its rank dies before reporting it.
            state.report(trial.id, step)
        state.report(trial.id, Outcome(state="failed", cause="death"))
    history = state.folder.trial(trial.id).history()
    assert (history.state, history.attempts, history.done) == ("completed", 10, 10)


def test_later_trials_of_the_cell_start_with_the_batch_that_fitted(state):
    first = state.start_next().trial
    state.report(first.id, Outcome(state="failed", cause="memory"))
    drive(state, peak_at(1e-4))
    second = list(state.histories.values())[-1]
    assert second.trial != first
    assert state.folder.trial(second.trial.id).attempt(1).halvings == 1


def test_a_stall_is_silence_and_not_slowness(tmp_path):
    trial = RunFolder(str(tmp_path)).trial("t")
    watch = StallDetector(trial, limit=100, changed_at=0)
    for now in range(0, 1000, 50):
        trial.write_heartbeat()
        assert not watch.has_stalled(now)
    assert [watch.has_stalled(now) for now in (1000, 1025, 1050)] == [False, False, True]
