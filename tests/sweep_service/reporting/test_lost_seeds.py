"""A seed that diverges or fails counts against its cell."""

import csv
import math

import pytest

from search_spaces.schema.sweep import Tracking
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import unmerged_warnings
from sweep_service.reporting.live.status import cell_tables
from sweep_service.reporting.render.latex import as_latex
from sweep_service.reporting.render.spreadsheet import as_csv
from sweep_service.tracking import tracker
from sweep_service.tracking.store import tracking_uri
from tests.support.invented_results import ONE_RATE, cell, grid, invented, marked, parts_of
from trainables.store.records import Outcome, TaskRecord, View


def unstable(state, level):
    """`soap` scores `level` on two seeds and loses seed 1. The others score 0.5 and 0.4."""

    def script(record, trial, done):
        if record.title == "soap" and trial.seed == 1:
            return Outcome(state=state, cause="bad_input")
        step = marked(trial, done, {"soap": level, "adamw": 0.5}.get(record.title, 0.4))
        return step | {"metrics": step["metrics"] | {"v/1": 1.0}}

    return script


@pytest.mark.parametrize(
    ("state", "mode", "level", "best"),
    [("diverged", "max", 0.9, "adamw"), ("failed", "min", 0.2, "muon")],
)
def test_a_cell_that_lost_a_seed_has_no_mean_anywhere(tmp_path, state, mode, level, best):
    fields = {"mode": mode, "views": (View(kind="curve", prefix="v", title="V"),)}
    cells = grid(ONE_RATE, fields, optimizer=["adamw", "muon", "soap"])
    folder = invented(tmp_path, cells, unstable(state, level))
    results, parts = Results(folder), parts_of(folder)
    assert (results.cells[2].metrics, results.cells[2].lost_seeds) == ({}, {"1": state})
    assert max(results.cells, key=lambda result: result.rank).cell.title == best

    table = parts["Table:winners"]
    assert table.rows[-1][:6] == ["soap", "1e-4", "2 of 3", state, state, state]
    assert f"soap (seed 1 {state})" in table.note
    assert f"soap & 1e-4 & 2 of 3 & {state}" in as_latex(table)
    assert [*csv.DictReader(as_csv(table).splitlines())][-1]["Agg"] == state
    assert cell_tables(results)[0].rows[-1][-1] == state
    assert {name for row in parts["Table:differences"].rows for name in row[:2]} == {
        "adamw",
        "muon",
    }
    assert "soap" not in [row[0] for row in parts["Table:view_v"].rows]
    for name in ("tradeoff", "cost", "view_v"):
        chart = parts[f"Chart:{name}"]
        drawn = {line.label for panel in chart.panels for line in panel.lines}
        assert "adamw" in drawn and "soap" not in drawn and "soap" in chart.note


def test_a_finalist_that_lost_a_seed_gives_way_at_once(tmp_path):
    def script(record, trial, done):
        lost = (trial.lr, trial.seed) == (1e-4, 2)
        return Outcome(state="diverged") if lost else marked(trial, done)

    search = {"lr": [1e-5, 1e-4], "pruning": "none", "confirm_top": 2}
    # Two references, two searches and the best one's seeds; the runner-up has one seed so far.
    folder = invented(tmp_path, [cell({}, {"search": search}, total=1)], script, steps=6)
    (result,) = Results(folder).cells
    assert (result.lr, len(result.runs)) == (1e-5, 1)


def relearned(tmp_path, ending, seeds=None):
    """Seed 1 would pull the mean down. `ending(trial, done)` may end a trial or a task."""

    def script(record, trial, done):
        if outcome := ending(trial, done):
            return outcome
        level = 0.0 if trial.seed == 1 else 3.0
        step = {"epoch": done - 1, "metrics": {"es_relearned": level + done}}
        return step if trial.task else marked(trial, done)

    settings = ONE_RATE | {"downstream": {"relearning": {"seeds": seeds}}}
    tasks = {"relearning": TaskRecord(key="key", total=3, unit="point")}
    return invented(tmp_path, [cell({"method": "npo"}, settings, tasks=tasks)], script)


def task_ends(state):
    outcome = Outcome(state=state, cause="bad_input", reason="the loss is nan")
    return lambda trial, done: trial.task and (trial.seed, done) == (1, 2) and outcome


def own_rows(folder):
    return [row[1:] for row in parts_of(folder)["Table:relearning"].rows if row[0] == "npo"]


@pytest.mark.parametrize(("state", "outcome"), [("diverged", "completed"), ("failed", "failed")])
def test_a_tasks_mean_ends_where_one_seed_does(tmp_path, state, outcome):
    folder = relearned(tmp_path, task_ends(state))
    assert own_rows(folder) == [["0", "3", "3.000 ± 1.732"], ["after 0", "2 of 3", state]]
    lines = parts_of(folder)["Chart:relearning"].panels[0].lines
    assert [(line.x, line.y) for line in lines if line.label == "npo"] == [([0], [3])]
    results = Results(folder)
    assert results.outcome == outcome
    assert any(state in note and "the loss is nan" in note for note in unmerged_warnings(results))


@pytest.mark.parametrize(
    ("seeds", "last"),
    [(2, ["1 of 2", "diverged"]), (1, ["1", "6"])],
)
def test_no_seed_stands_in_for_a_lost_one_in_a_task(tmp_path, seeds, last):
    def ending(trial, done):
        return trial.runs_method and trial.seed == 1 and Outcome(state="diverged")

    rows = own_rows(relearned(tmp_path, ending, seeds))
    assert rows[-1][-2:] == last


@pytest.mark.slow
def test_mlflow_blanks_the_mean_that_it_had_and_takes_a_diverged_task_for_a_finding(tmp_path):
    from mlflow import MlflowClient

    def runs():
        client = MlflowClient(tracking_uri(Tracking(), folder))
        stored = client.search_runs([client.get_experiment_by_name("sweep").experiment_id])
        return {run.data.tags["sweep.key"]: run for run in stored}

    folder = relearned(tmp_path, task_ends("diverged"))
    tracker.sync(folder, Tracking())
    (task,) = (run for run in runs().values() if run.data.tags.get("state") == "diverged")
    assert (task.info.status, runs()["sweep"].info.status) == ("FINISHED", "FINISHED")
    (record,) = folder.manifest.cells
    assert runs()[f"cell/{record.id}"].data.metrics["agg"] == pytest.approx(0.5, abs=0.01)

    more = record.model_copy(
        update={"settings": record.settings.model_copy(update={"seeds": (0, 1, 2, 3)})}
    )
    folder = invented(tmp_path, [more], lambda *_: Outcome(state="diverged"))
    for _ in range(2):
        tracker.sync(folder, Tracking())
    shown = runs()[f"cell/{record.id}"].data
    assert math.isnan(shown.metrics["agg"]) and shown.metrics["best_lr"] == 1e-4
    assert shown.tags["lost_seeds"] == "seed 3 diverged"
