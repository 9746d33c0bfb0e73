import socket
import threading
from unittest.mock import patch

import pytest
from mlflow import MlflowClient

from search_spaces.schema.sweep import Tracking
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.report_files import replace_report
from sweep_service.tracking import run_logger, tracker
from sweep_service.tracking.report_artifacts import attach_report
from sweep_service.tracking.store import tracking_uri
from tests.support.invented_results import ONE_RATE, cell, invented, script_with
from tests.support.mlflow_runs import as_shown
from tests.support.sweeps import own_trials, run_inline, small_sweep
from trainables.store.hashing import digest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tracked(finished, tmp_path_factory):
    """The finished sweep, sent through a store that loses a request or an answer now and then."""
    tracking = Tracking(uri=f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db")
    log_batch = MlflowClient.log_batch
    for lost in range(1, 9):

        def flaky(*arguments, calls=[], lost=lost, **keywords):  # noqa: B006
            calls.append(None)
            if len(calls) < lost or lost % 2:
                log_batch(*arguments, **keywords)
            if len(calls) == lost:
                raise ConnectionError

        with patch.object(MlflowClient, "log_batch", flaky), pytest.raises(ConnectionError):
            tracker.sync(finished, tracking)
    assert 0 < tracker.sync(finished, tracking) < len(finished.histories())
    assert tracker.sync(finished, tracking) == 0
    client = MlflowClient(tracking.uri)
    runs = client.search_runs([client.get_experiment_by_name("smoke").experiment_id])
    assert len(runs) == 1 + 2 + len(finished.histories())
    assert all(run.data.params for run in runs)
    return client, {run.data.tags["sweep.key"]: run for run in runs}


def test_runs_nest_and_hold_each_point_once(finished, tracked):
    client, runs = tracked
    for name, history in own_trials(finished).items():
        run, cell = runs[name], runs[f"cell/{history.trial.cell}"]
        assert run.data.tags["mlflow.parentRunId"] == cell.info.run_id
        assert cell.data.tags["mlflow.parentRunId"] == runs["sweep"].info.run_id
        assert float(run.data.params["lr"]) == history.trial.lr
        for key in ("agg", "mem", "priv", "util", "loss", "loss_forget"):
            points = [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, key)]
            expected = [(s.done, (s.logged | s.metrics)[key]) for s in history.steps]
            assert points == [(step, as_shown(value)) for step, value in expected]


def test_a_cells_run_holds_its_winner(finished, tracked):
    for result in Results(finished).cells:
        metrics = tracked[1][f"cell/{result.cell.id}"].data.metrics
        assert (metrics["best_lr"], metrics["agg"]) == (
            result.lr,
            as_shown(result.metrics["agg"].mean),
        )


def test_every_run_is_ended_and_labelled_as_reduced(tracked):
    for run in tracked[1].values():
        assert (run.info.status, run.data.tags["scores"]) == ("FINISHED", "reduced")
        assert run.info.run_name.endswith("[reduced]")


@pytest.mark.parametrize("silent", [False, True])
def test_an_absent_or_silent_server_is_a_warning(finished, silent, monkeypatch):
    monkeypatch.setattr(tracker, "SHUTDOWN_TIMEOUT_SECONDS", 3)
    warnings = []
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if silent:
            server.listen()
        tracking = Tracking(uri=f"http://127.0.0.1:{server.getsockname()[1]}")
        with tracker.Tracker(finished, tracking, warnings.append) as following:
            following.enqueue(next(iter(finished.histories().values())))
        assert "MLflow is behind" in warnings[-1]
        assert ("does not answer" in warnings[-1]) == silent


def test_a_task_nests_under_its_subject_and_the_report_is_attached(tmp_path):
    task = "downstream=[{relearning: {epochs: 1}}]"
    folder = run_inline(small_sweep(task), tmp_path / "a folder? #1 100%")
    tracker.sync(folder, Tracking())
    page = b'<meta name="quote_rows" content="false">'
    for name in ("stale.png", "report.html"):
        replace_report(folder, {"report.html": page, name: page})
        attach_report(folder, Tracking())
    client = MlflowClient(tracking_uri(Tracking(), folder))
    runs = client.search_runs([client.get_experiment_by_name("smoke").experiment_id])
    ids = {run.data.tags["sweep.key"]: run.info.run_id for run in runs}
    assert [artifact.path for artifact in client.list_artifacts(ids["sweep"], "report")] == [
        "report/report.html"
    ]
    assert list(tmp_path.iterdir()) == [tmp_path / "a folder? #1 100%"]
    tasks = Results(folder).tasks
    assert len(tasks) == 3
    for name, history in tasks.items():
        assert client.get_parent_run(ids[name]).info.run_id == ids[history.trial.subject]
        points = [(m.step, m.value) for m in client.get_metric_history(ids[name], "es_unseen")]
        assert points == [(i, step.metrics["es_unseen"]) for i, step in enumerate(history.steps)]


def runs_by_key(folder):
    client = MlflowClient(tracking_uri(Tracking(), folder))
    runs = client.search_runs([client.get_experiment_by_name("sweep").experiment_id])
    return {run.data.tags["sweep.key"]: run for run in runs}


def test_a_store_that_comes_back_gets_everything_after_one_warning(tmp_path, monkeypatch):
    folder = invented(tmp_path, [cell({}, ONE_RATE | {"seeds": [0]})])
    monkeypatch.setattr(tracker, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(tracker, "_POLL_SECONDS", 0.01)
    log_batch, outages, is_back, warnings = MlflowClient.log_batch, [1, 2], threading.Event(), []

    def flaky(*arguments, **keywords):
        if outages:
            raise ConnectionError(f"outage {outages.pop(0)}")
        is_back.set()
        log_batch(*arguments, **keywords)

    monkeypatch.setattr(MlflowClient, "log_batch", flaky)
    with tracker.Tracker(folder, Tracking(), warnings.append) as streaming:
        for history in folder.histories().values():
            streaming.enqueue(history)
        assert is_back.wait(300)
    assert warnings == ["MLflow is behind (outage 1); the sweep goes on."]
    runs = runs_by_key(folder)
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    for name, history in folder.histories().items():
        assert runs[name].data.metrics["agg"] == history.metrics["agg"]


def test_a_name_that_a_user_gave_a_trial_is_kept_in_a_tag(tmp_path):
    folder = invented(tmp_path, [record := cell({}, ONE_RATE | {"seeds": [0]})])
    tracker.sync(folder, Tracking())
    run, client = (
        runs_by_key(folder)[f"{record.id}-000"],
        MlflowClient(tracking_uri(Tracking(), folder)),
    )
    assert "earlier_name" not in run.data.tags
    client.update_run(run.info.run_id, name="my favourite")
    client.set_tag(run.info.run_id, run_logger._PROGRESS_TAG, "0 steps")
    tracker.sync(folder, Tracking())
    again = runs_by_key(folder)[f"{record.id}-000"]
    assert (again.info.run_name, again.data.tags["earlier_name"]) == (
        run.info.run_name,
        "my favourite",
    )


def test_any_name_and_any_number_of_metrics_and_settings_arrive(tmp_path):
    """MLflow takes 1,000 metrics or 100 parameters a request, and no key like a bad path."""
    keys = {"/a": "_a", "b//c": "b__c", "d/../e": "d____e", "..f": "__f", "g/": "g_", "": "_"}
    keys |= {"h:i": "h_i", "j/k.l": "j/k.l"} | {f"m/{i}": f"m/{i}" for i in range(1100)}
    keys |= {"n<5": "n_5", "n>5": f"n_5_{digest('n>5')[:6]}"}
    metrics = {name: float(index) for index, name in enumerate(keys)}
    method = {"name": "absent:Method", **{f"setting_{i}": i for i in range(120)}}
    record = cell({}, ONE_RATE | {"seeds": [0], "method": method}, total=1)
    script = script_with(lambda _, trial, done: {} if trial.role else {"metrics": metrics})
    folder = invented(tmp_path, [record], script)
    tracker.sync(folder, Tracking())
    logged = runs_by_key(folder)[f"{record.id}-000"].data
    assert {name: logged.metrics[key] for name, key in keys.items()} == metrics
    assert [logged.params[f"method.setting_{i}"] for i in range(120)] == list(map(str, range(120)))


def test_a_cells_run_follows_its_winner_back_to_older_trials(tmp_path):
    def script(record, trial, done):
        return {"metrics": {"agg": 1 + (trial.lr or 0), "util": 1 - (trial.lr or 0)}}

    tracking = Tracking(uri=f"sqlite:///{tmp_path}/mlflow.db")
    client, shown = MlflowClient(tracking.uri), []
    settings = {"search": {"lr": [0.25, 0.5], "confirm_top": 2, "pruning": "none"}, "seeds": [0, 1]}
    for fields in (
        {"metric": "agg"},
        {"metric": "util"},
        {"metric": "agg"},
        {"floors": {"util": 1}},
    ):
        tracker.sync(invented(tmp_path / "run", [cell({}, settings, **fields)], script), tracking)
        experiment = client.get_experiment_by_name("sweep").experiment_id
        (run,) = client.search_runs([experiment], "tags.level = 'cell'")
        shown.append(f"{run.data.metrics['best_lr']} {run.data.metrics['util']}")
    assert shown == ["0.5 0.5", "0.25 0.75", "0.5 0.5", "nan nan"]


def test_a_cell_that_is_no_better_than_original_is_tagged(tmp_path):
    def script(record, trial, done):
        return {"metrics": {"agg": 0.5 if trial.role else {"harm": 0.4, "help": 0.6}[record.title]}}

    cells = [cell({"method": name}, ONE_RATE | {"seeds": [0]}) for name in ("harm", "help")]
    tracker.sync(folder := invented(tmp_path, cells, script), Tracking())
    tags = [runs_by_key(folder)[f"cell/{record.id}"].data.tags for record in cells]
    assert [each.get("no_better_than_original") for each in tags] == ["true", None]
