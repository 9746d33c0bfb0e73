"""What the sweep's run and its cells' runs hold."""

import html
import re
import shutil
import threading
from pathlib import Path
from unittest.mock import patch

import pytest

from search_spaces.schema.sweep import Tracking
from sweep_service.reporting.analysis.findings import findings
from sweep_service.reporting.analysis.results import Results
from sweep_service.tracking import tracker
from sweep_service.tracking.descriptions import MAX_LENGTH, Descriptions
from sweep_service.tracking.run_logger import RunLogger
from sweep_service.tracking.store import sqlite_uri
from sweep_service.tracking.summary import Summary
from tests.support.attacks import attack_script, attacked_cell
from tests.support.commands import invoke
from tests.support.invented_results import ONE_RATE, cell, grid, invented
from tests.support.mlflow_runs import as_shown, curve, runs_by_key
from tests.support.servers import wait_for
from trainables.runtime.failures import error_outcome
from trainables.store.folder import RunFolder

pytestmark = pytest.mark.slow
NOTE, ONE_TRIAL = "mlflow.note.content", ONE_RATE | {"seeds": [0]}


def scoring(formula):
    """A script in which a trial's agg is `formula(cell, trial, done)`, and a reference's is 0.1."""
    return lambda record, trial, done: {
        "metrics": {"agg": 0.1 if trial.role else formula(record, trial, done)}
    }


def synced(client, folder):
    tracker.sync(folder, Tracking())
    return runs_by_key(client, "sweep")


def test_the_sweeps_run_has_the_findings_and_links_to_each_winner_best_first(client, tmp_path):
    levels = {"low": 0.3, "high": 0.7, "tied": 0.3}
    cells = grid(ONE_TRIAL, method=levels)
    folder = invented(tmp_path, cells, scoring(lambda record, *_: levels[record.title]))
    runs = synced(client, folder)
    note = runs["sweep"].data.tags[NOTE]
    assert "high has the highest Agg of 3 cells: 0.700" in note
    assert all(html.escape(sentence) in note for sentence in findings(Results(folder)))
    low, high, tied = cells
    keys = [key for c in (high, low, tied) for key in (f"cell/{c.id}", f"{c.id}-000")]
    assert re.findall(r'/runs/(\w+)"', note) == [runs[key].info.run_id for key in keys]
    tags = sorted((runs[key].data.tags for key in keys[::2]), key=lambda t: t["sweep.order"])
    assert [(t["cell"], t["result.score"], t["result.rank"]) for t in tags] == [
        ("high", "Agg 0.700", "1 of 3"),
        ("low", "Agg 0.300", "2 of 3"),
        ("tied", "Agg 0.300", "2 of 3"),
    ]


def test_a_run_ends_with_its_last_trial_and_not_when_it_is_sent(client, tmp_path):
    record = cell({}, ONE_TRIAL)
    folder = invented(tmp_path, [record])
    end = int(1000 * folder.histories()[f"{record.id}-000"].outcome.time)
    runs = synced(client, folder)
    assert [runs[key].info.end_time for key in ("sweep", f"cell/{record.id}")] == [end, end]


def test_where_lower_is_better_the_lowest_is_first(tmp_path):
    cells = grid(ONE_TRIAL, {"mode": "min"}, method=["a", "bb"])
    folder = invented(tmp_path, cells, scoring(lambda record, *_: 1 / len(record.title)))
    rows = Summary.of(folder, folder.histories()).standings
    assert [(row.result.cell.title, row.rank) for row in rows] == [
        ("bb", "1 of 2"),
        ("a", "2 of 2"),
    ]


def test_a_cells_curve_is_its_winners_also_after_that_changes(client, tmp_path):
    def run(*rates):
        def script(record, trial, done):
            is_scored = trial.seed == 0 or done == trial.total
            agg = scoring(lambda *_: trial.lr * done + trial.seed)
            return agg(record, trial, done) if is_scored else {}

        settings = {"search": {"lr": rates, "pruning": "none", "race": False}}
        return synced(client, invented(tmp_path, [cell({}, settings, total=2)], script))

    key = f"cell/{cell({}).id}"
    first = run(0.25)[key]
    # The seeds are 0, 1 and 2, so the mean at the end is 1 more than the first seed's score.
    assert curve(client, first, "agg") == [(1, 0.25), (2, 1.5)]
    assert curve(client, first, "seeds_scored") == [(1, 1), (2, 3)]
    assert run(0.25)[key].info.run_id == first.info.run_id

    client.set_tag(first.info.run_id, "mine", "kept")
    client.set_tag(first.info.run_id, NOTE, f"{first.data.tags[NOTE]}\n\nMy **note**")
    runs = run(0.25, 0.5)
    assert curve(client, runs[key], "agg") == [(1, 0.5), (2, 2.0)]
    tags = runs[key].data.tags
    assert tags["mine"] == "kept" and tags[NOTE].endswith("</div>\n\nMy **note**")
    assert tags[NOTE].count("Winner") == 1 and "Agg 2.000" in tags[NOTE]
    trials = [run.data.tags for run in runs.values() if run.data.tags["level"] == "trial"]
    assert [each["mlflow.parentRunId"] for each in trials] == [runs[key].info.run_id] * 6


def test_a_store_of_an_earlier_release_loses_its_false_point(client, tmp_path):
    record = cell({}, ONE_RATE | {"seeds": [0, 1, 2]})
    folder = invented(tmp_path, [record], scoring(lambda _, trial, done: done / 4))
    ids = {"sweep.id": folder.manifest.id, "sweep.key": f"cell/{record.id}"}
    old = client.create_run(client.create_experiment("sweep"), tags=ids)
    client.log_metric(old.info.run_id, "agg", 0.5, step=3)
    assert curve(client, synced(client, folder)[ids["sweep.key"]], "agg") == [(1, 0.25), (2, 0.5)]


@pytest.mark.parametrize("request_lost", ["create_run", "delete_run"])
def test_an_outage_while_a_cells_run_is_replaced_loses_no_notes(client, tmp_path, request_lost):
    record = cell({}, ONE_TRIAL)
    folder, key = invented(tmp_path, [record], scoring(lambda *_: 0.5)), f"cell/{record.id}"
    old = synced(client, folder)[key].info.run_id
    mine = {"mine": "kept", NOTE: "My note", "mlflow.runName": "My name", "sweep.curves": "other"}
    for tag in mine.items():
        client.set_tag(old, *tag)
    with (
        patch.object(type(client), request_lost, side_effect=ConnectionError),
        pytest.raises(ConnectionError),
    ):
        synced(client, folder)
    run = synced(client, folder)[key]
    assert run.info.run_id != old and curve(client, run, "agg") == [(1, 0.5), (2, 0.5)]
    assert (run.info.run_name, run.data.tags["mine"]) == ("My name", "kept")
    assert run.data.tags[NOTE].endswith("My note") and run.data.params


def test_a_dropped_cell_gives_up_its_rank_until_it_returns(client, tmp_path):
    def ranks(folder):
        tags = [run.data.tags for run in synced(client, folder).values()]
        return {t["cell"]: t["result.rank"] for t in tags if "cell" in t and t.get("sweep.listed")}

    low, high = cells = grid(ONE_TRIAL, {"total": 1}, method=["a", "bb"])
    folder = invented(tmp_path, cells, scoring(lambda record, *_: len(record.title) / 4))
    changes = {"cells": (low,), "dropped_cells": (high,)}
    without = folder.with_manifest(folder.manifest.model_copy(update=changes))
    both = {"bb": "1 of 2", "a": "2 of 2"}
    assert [ranks(each) for each in (folder, without, folder)] == [both, {"a": "1 of 1"}, both]
    assert "cells that were dropped" in findings(Results(without))[-1]


def test_a_pruned_trial_is_no_failure_and_its_cell_says_why_it_stopped(client, tmp_path):
    record = cell({}, {"search": {"lr": [1e-5, 1e-4, 1e-3]}, "seeds": [0]}, total=10)
    folder = invented(tmp_path, [record])
    runs = synced(client, folder)
    pruned = [run for run in folder.histories().values() if run.state == "pruned"]
    assert pruned
    for history in pruned:
        info = runs[history.trial.id].info
        assert info.status == "FINISHED" and f"pruned at epoch {history.done}" in info.run_name
        assert html.escape(history.outcome.reason) in runs[f"cell/{record.id}"].data.tags[NOTE]


def test_other_searched_settings_are_shown_and_their_defaults_are_not(client, tmp_path):
    search = {"lr": 1e-4, "sampler": "optuna", "trials": 2, "space": {"method.beta": [0.25, 0.5]}}
    record = cell({}, {"search": search | {"pruning": "none"}, "seeds": [0]})
    script = scoring(lambda _, trial, done: trial.sampled["method.beta"])
    runs = synced(client, invented(tmp_path, [record], script))
    trials = (run for run in runs.values() if run.data.tags["level"] == "trial")
    assert {(run.info.run_name.split()[1], run.data.params["method.beta"]) for run in trials} == {
        ("beta=0.25", "0.25"),
        ("beta=0.5", "0.5"),
    }
    shown = runs[f"cell/{record.id}"].data
    assert shown.tags["best.method.beta"] == "0.5" and "method.beta" not in shown.params
    assert shown.tags["result.settings"] == "lr=1e-4 beta=0.5"
    assert "lr=1e-4 beta=0.5" in runs["sweep"].data.tags[NOTE]


def test_no_description_quotes_a_private_row_even_if_the_sweep_may(client, tmp_path):
    def script(record, trial, done):
        return (
            error_outcome(KeyError("swordfish"), "bad_input")
            if trial.lr
            else {"metrics": {"agg": 0}}
        )

    runs = synced(client, invented(tmp_path, [cell({}, ONE_TRIAL)], script, quote_rows=True))
    assert "swordfish" in str([run.data.tags.get("stop_reason") for run in runs.values()])
    notes = str([run.data.tags.get(NOTE) for run in runs.values()])
    assert "KeyError" in notes and "swordfish" not in notes


def test_a_long_description_is_cut_between_entries_and_never_in_a_users_notes(tmp_path):
    cells = grid(ONE_TRIAL, {"total": 1}, method=[f"{'long' * 100}{i}" for i in range(20)])
    folder = invented(tmp_path, cells, scoring(lambda *_: 0.5))
    summary = Summary.of(folder, folder.histories())
    rows = {row.result.cell.id: row for row in summary.standings}
    writer = Descriptions(summary.results, "1", dict.fromkeys(rows, "0" * 32))
    for notes in ("", "x" * 3000):
        text = writer.of_sweep(notes, summary.findings, rows, has_report=False)
        # MLflow would cut off whatever a user added beyond its limit.
        assert 2000 <= MAX_LENGTH - len(text) < 2600 and text.endswith(notes)
        assert "</li></ul><p>No more fits" in text
        assert writer.of_sweep(text, summary.findings, rows, has_report=False) == text
    assert writer.of_sweep("x" * 7990, summary.findings, rows, has_report=False) == "x" * 7990


def test_the_description_follows_a_running_sweep(client, tmp_path, monkeypatch):
    def note():
        runs = (
            client.search_runs(["1"], "tags.level = 'sweep'")
            if len(client.search_experiments()) > 1
            else []
        )
        return runs[0].data.tags.get(NOTE, "") if runs else ""

    for name in ("_POLL_SECONDS", "_SUMMARY_SECONDS", "_SUMMARY_WAIT_FACTOR"):
        monkeypatch.setattr(tracker, name, 0.01)
    cells = grid(ONE_TRIAL, {"total": 1}, method=["a", "bb"])
    script, warnings = scoring(lambda record, *_: len(record.title) / 4), []
    with tracker.Tracker(invented(tmp_path, cells, script, 3), Tracking(), warnings.append) as live:
        wait_for(lambda: "1 of 2 cells finished" in note(), "the first findings")
        assert runs_by_key(client, "sweep")["sweep"].info.status == "RUNNING"
        for history in invented(tmp_path, cells, script).histories().values():
            live.enqueue(history)
        wait_for(lambda: "bb has the highest Agg of 2 cells: 0.500" in note(), "the next")
    assert not warnings


def test_a_costly_summary_is_not_repeated_for_each_trial(client, tmp_path, monkeypatch):
    """By a clock on which it costs an hour of CPU, no second one is due before the end."""
    folder = invented(tmp_path, [cell({}, {"seeds": [0]})])
    monkeypatch.setattr(tracker, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(tracker, "_SUMMARY_SECONDS", 0)
    monkeypatch.setattr(tracker.time, "thread_time", iter(range(0, 10**9, 3600)).__next__)
    sent, log_trial = threading.Semaphore(0), RunLogger.log_trial
    monkeypatch.setattr(RunLogger, "log_trial", lambda *given: log_trial(*given) and sent.release())
    with (
        patch.object(Summary, "of", wraps=Summary.of) as summaries,
        tracker.Tracker(folder, Tracking(), print) as live,
    ):
        for history in folder.histories().values():
            live.enqueue(history)
            assert sent.acquire(timeout=300)
    assert summaries.call_count == 2


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_a_folder_of_each_format_is_sent_with_its_winners(client, tmp_path, version):
    source = Path(__file__).parents[2] / f"formats/version-{version}"
    folder = RunFolder(str(shutil.copytree(source, tmp_path / "run")))
    words = (f"tracking.uri={sqlite_uri(tmp_path)}", "tracking.experiment=old")
    assert invoke("sync", folder.files.url, *words).exit_code == 0
    runs = runs_by_key(client, "old")
    for result in Results(folder).cells:
        run, metric = runs[f"cell/{result.cell.id}"], result.cell.metric
        mean = as_shown(result.metrics[metric].mean) if result.finished else None
        assert run.data.metrics.get(metric) == mean
        assert run.info.run_id in runs["sweep"].data.tags[NOTE]


def test_recoveries_are_added_to_the_run_that_the_cell_has(client, tmp_path):
    record = attacked_cell({}, settings=ONE_TRIAL)
    script = attack_script(lambda _, t, __: None if t.role else {"ask": 0.3, "shout": 0.8}[t.task])
    whole = invented(tmp_path / "whole", [record], script).histories().values()
    before, after = (
        synced(client, invented(tmp_path, [record], script, steps))[f"cell/{record.id}"]
        for steps in (sum(run.done for run in whole) - 1, 1)
    )
    assert "agg" in before.data.metrics and "recovery/Ask" not in before.data.metrics
    assert after.info.run_id == before.info.run_id
    shown = [after.data.metrics[f"recovery/{name}"] for name in ("Ask", "Worst case")]
    assert shown == pytest.approx([0.3, 0.8])
