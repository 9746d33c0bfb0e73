"""Budgets and cancelled cells, on real trials. The clock moves one hour in each unit."""

import json

import pytest

from search_spaces.schema.limits import Budget
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import merged_warnings
from sweep_service.reporting.live.estimate import LiveEstimate
from sweep_service.reporting.sections.winners import winners_table
from sweep_service.scheduling.controls import Controls
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.commands import invoke
from tests.support.invented_results import ONE_RATE, grid, invented, marked
from tests.support.scripted_trials import cell_of, decisions, folder_of
from tests.support.sweeps import own_trials, prepared, run_inline, run_trials, small_sweep
from trainables.store.folder import RunFolder
from trainables.store.records import Outcome, Step

HOUR = 3600


class Run:
    """One run of the command, with one slot of `gpus`."""

    def __init__(self, sweep, path, gpus=1, after_unit=lambda trial, step: None):
        self.units, self._gpus, self._after_unit = 0, gpus, after_unit
        self._budget = sweep.settings.budget
        folder = RunFolder(str(path)) if path.exists() else prepared(sweep, path)
        self.folder = run_trials(folder, dies=self._tick, watch=self._watch)
        LiveEstimate(self._state, lambda: 1).refresh()

    def _watch(self, state):
        self._state = state
        self._controls = Controls(state, self._budget, print, 0.0, lambda: self.units * HOUR)
        self._controls.poll(self._gpus)

    def _tick(self, trial, step):
        self.units += 1
        self._after_unit(trial, step)
        self._controls.poll(self._gpus)


def table(folder):
    return [winners_table(group).rows for group in Results(folder).groups]


@pytest.mark.slow
def test_a_budgeted_sweep_stops_within_a_unit_and_resumes_to_the_unbudgeted_table(tmp_path):
    words = ("search.pruning=forecast", "search.trials=3", "search.lr={low: 1e-3, high: 0.1}")
    words += ("search.sampler=grid", "seeds=[0,1]", "train.epochs=4", "model.finetune.epochs=4")
    words += ("downstream={relearning: {share: 0.5, epochs: 3, seeds: 1}}",)
    words += ("downstream.long_context=false",)
    expected = (unbudgeted := Run(small_sweep(*words), tmp_path / "free")).folder

    # Two GPUs spend five GPU-hours in the middle of the third unit.
    sweep, units, paused = small_sweep(*words, "budget.gpu_hours=5"), [], set()
    for _ in range(unbudgeted.units):
        run = Run(sweep, tmp_path / "budgeted", gpus=2)
        units.append(run.units)
        results = Results(run.folder)
        paused |= {each.trial.stage for each in results.all_histories.values() if each.pause}
        said = " ".join(merged_warnings(results))
        assert ("budget.gpu_hours=5 ended the sweep early" in said) == (not results.outcome)
        if len(units) == 1:
            assert "Left: about 4 trials of npo × adamw; 4 runs of Original and Retrain; 3" in said
            assert table(run.folder)[0][-1][-1] == "unfinished"
        if results.outcome:
            break
    assert set(units[:-1]) == {3} and units[-1] <= 3
    assert paused >= {"finetune", "search", "downstream"}
    assert sum(units) == unbudgeted.units  # Nothing was done twice.
    assert table(run.folder) == table(expected)
    assert results.cells[0].metrics == Results(expected).cells[0].metrics
    assert decisions(own_trials(run.folder).values()) == decisions(own_trials(expected).values())
    tasks = [
        [s.metrics for t in r.tasks.values() for s in t.steps] for r in (results, Results(expected))
    ]
    assert tasks[0] == tasks[1] != []
    assert not list(tmp_path.glob("budgeted/trials/*/pause-request"))


def test_wall_time_counts_from_the_command_and_gpu_time_only_while_gpus_are_held(tmp_path):
    def spent_at(budget, gpus_by_hour):
        state = SweepState(folder_of(tmp_path, cell_of()))
        controls = Controls(state, Budget(**budget), print, -HOUR, lambda: hour * HOUR)
        for hour, gpus in enumerate(gpus_by_hour):
            controls.poll(gpus)
            if state.spent_budget:
                assert state.start_next() is None
                return hour
        return None

    held = [0, 0, 0.5, 0.5, 4, 4]
    assert spent_at({"wall_hours": 2}, held) == 1
    assert spent_at({"gpu_hours": 1}, held) == 4
    assert spent_at({"gpu_hours": 1.1}, held) == 5
    assert spent_at({}, held) is None


@pytest.mark.slow
def test_a_cancelled_cell_pauses_while_the_other_finishes_and_is_taken_up_again(tmp_path):
    sweep, out = small_sweep("cells.method=[grad_diff,npo]", "train.epochs=3"), tmp_path / "out"

    def cancel(trial, step):
        if trial.runs_method and trial.cell.startswith("grad_diff"):
            assert invoke("cancel", out, "--cell", "grad_diff × adamw").exit_code == 0

    folder = Run(sweep, out, after_unit=cancel).folder
    states = [(run.state, run.done, run.pause) for run in own_trials(folder).values()]
    assert states == [("paused", 1, "cancelled"), ("completed", 3, None)]
    results = Results(folder)
    assert results.outcome == "completed" and table(folder)[0][2][-1] == "cancelled"
    assert any("grad_diff × adamw: cancelled" in note for note in merged_warnings(results))
    assert json.loads(invoke("status", out, "--json").stdout)["cancelled"] == [sweep.cells[0].axes]
    assert Run(sweep, out).units == 0  # Resuming leaves it cancelled.

    assert "sweep resume" in invoke("cancel", out, "--cell", sweep.cells[0].id, "--undo").stdout
    assert Results(folder).outcome is None
    assert Run(sweep, out).units == 2
    expected = Results(run_inline(sweep, tmp_path / "calm"))
    assert [r.metrics for r in Results(folder).cells] == [r.metrics for r in expected.cells]


def test_a_cell_is_taken_up_again_while_the_sweep_runs(tmp_path):
    cells = [cell_of(name=name, lr=[1e-5]) for name in "ab"]
    state = SweepState(folder := folder_of(tmp_path, *cells))
    state.start_next()
    # Whichever cell began it, the other needs Original's scores too.
    for cancelled in "ab":
        state.set_cancelled({cancelled})
        assert state.running == {"original"} and not state.pausing
    last = Step(done=1, last=True, metrics={"agg": 0.0})
    state.report("original", folder.trial("original").add_step(last))
    assert state.start_next().trial.id == "a-000" and state.start_next() is None

    state.set_cancelled({"a"})
    state.report("a-000", folder.trial("a-000").requested_pause(1))
    assert state.start_next().trial.id == "b-000" and state.start_next() is None
    state.set_cancelled(())
    again = state.start_next()
    assert (again.trial.id, again.attempts, again.state) == ("a-000", 2, "running")
    assert folder.trial("a-000").requested_pause(2) is None


def test_cancelling_a_cell_that_fails_lets_the_sweep_complete_but_not_cancelling_all(tmp_path):
    def script(cell, trial, done):
        fails = trial.runs_method and cell.axes["method"] == "a"
        return Outcome(state="failed", cause="bad_input") if fails else marked(trial, done)

    folder = invented(tmp_path, grid(ONE_RATE, method="ab"), script)
    assert Results(folder).outcome == "failed"
    assert invoke("cancel", tmp_path, "--cell", "a").exit_code == 0
    assert Results(folder).outcome == "completed"
    for name, advice in (("b", "would leave no cell"), ("../c", "unknown cell")):
        refused = invoke("cancel", tmp_path, "--cell", name)
        assert refused.exit_code == 2 and advice in refused.stderr
    assert len(folder.files.names("cancelled")) == 1
