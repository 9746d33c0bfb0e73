"""When tasks run, on what, and what their failure costs."""

import shutil

from sweep_service.reporting.analysis.results import Results
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.scripted_trials import RATES, cell_of, folder_of, step_of
from trainables.store.folder import RunFolder
from trainables.store.records import Outcome, TaskRecord


def cell(name, key="first", **task):
    settings = {"seeds": [0, 1], "downstream": {"relearning": task}}
    own = cell_of(
        1, name=name, settings=settings, lr=RATES[: 2 + 4 * (name == "slow")], pruning="none"
    )
    return own.model_copy(update={"tasks": {"relearning": TaskRecord(key=key, total=1, unit="x")}})


def run(path, fails=lambda trial: False):
    """Two at a time. Returns the trials in the order of their starts."""
    state, started, turns = SweepState(RunFolder(str(path))), [], []
    while True:
        while len(turns) < 2 and (history := state.start_next()):
            turns.append(history.trial)
            started.append(history.trial)
        if not turns:
            return started
        trial = turns.pop(0)
        if fails(trial):
            state.report(trial.id, Outcome(state="failed", cause="error", reason="oops"))
        else:
            step = step_of(trial.lr, 1, 1, trial.lr or 0.0)
            state.report(trial.id, state.folder.trial(trial.id).add_step(step))


def test_a_ready_cells_winners_are_evaluated_while_another_cell_searches(tmp_path):
    folder = folder_of(tmp_path, cell("quick"), cell("slow", seeds=1))
    started = run(tmp_path)
    tasks = [trial for trial in started if trial.task]
    assert [(trial.role or trial.cell, trial.lr, trial.seed) for trial in tasks] == [
        ("original", None, 0),
        ("quick", RATES[1], 0),
        ("quick", RATES[1], 1),
        ("slow", RATES[5], 0),
    ]
    assert "search" in [trial.stage for trial in started[started.index(tasks[1]) :]]
    assert Results(folder).outcome == "completed"


def test_a_failing_task_has_its_own_retries_and_costs_nothing_else(tmp_path):
    folder = folder_of(tmp_path, cell("quick", retries=1), cell("slow"))
    doomed = lambda trial: trial.task and (trial.cell, trial.seed) == ("quick", 1)  # noqa: E731
    assert sum(map(bool, map(doomed, run(tmp_path, doomed)))) == 2
    results = Results(folder)
    assert (results.outcome, len(results.failures)) == ("failed", 1)
    assert [len(result.runs) for result in results.cells] == [2, 2]
    assert [run.state for run in results.tasks.values()].count("completed") == 4
    assert [bool(doomed(trial)) for trial in run(tmp_path)] == [True]
    assert Results(folder).outcome == "completed"


def test_a_task_is_added_to_a_finished_sweep_and_is_cached_by_its_key(tmp_path):
    folder_of(
        tmp_path, cell_of(1, name="quick", lr=RATES[:2], pruning="none", settings={"seeds": [0, 1]})
    )
    assert not any(trial.task for trial in run(tmp_path))
    for key, count in (("first", 3), ("second", 3), ("first", 0)):
        folder = folder_of(tmp_path, cell("quick", key))
        assert [trial.stage for trial in run(tmp_path)] == ["downstream"] * count
        assert len(Results(folder).tasks) == 3


def test_a_winner_gets_its_tasks_once_originals_lost_scores_are_back(tmp_path):
    floors = {"floors": {"agg": 0.5}}  # Without Original's scores, these leave no winner.
    folder_of(tmp_path, cell("a").model_copy(update=floors))
    run(tmp_path)
    shutil.rmtree(tmp_path / "trials/original")
    folder_of(tmp_path, cell("a", key="second").model_copy(update=floors)).repair()
    assert [trial.seed for trial in run(tmp_path) if trial.task and not trial.role] == [0, 1]
