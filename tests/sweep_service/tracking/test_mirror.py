import socket
from contextlib import suppress
from unittest.mock import patch

import pytest
from mlflow import MlflowClient

from search_spaces.sweep import Tracking
from sweep_service.reporting.results import Results
from sweep_service.reporting.written import replace_report
from sweep_service.tracking import tracker
from sweep_service.tracking.address import tracking_uri
from tests.support.sweeps import own_trials, run_inline, small_sweep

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

        with patch.object(MlflowClient, "log_batch", flaky), suppress(ConnectionError):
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
            assert points == [(s.done, (s.logged | s.metrics)[key]) for s in history.steps]


def test_a_cells_run_holds_its_winner(finished, tracked):
    for result in Results(finished).cells:
        metrics = tracked[1][f"cell/{result.cell.id}"].data.metrics
        assert (metrics["best_lr"], metrics["agg"]) == (result.lr, result.metrics["agg"].mean)


def test_every_run_is_ended_and_labelled_as_reduced(tracked):
    for run in tracked[1].values():
        assert (run.info.status, run.data.tags["scores"]) == ("FINISHED", "reduced")
        assert run.info.run_name.endswith("[reduced]")


@pytest.mark.parametrize("silent", [False, True])
def test_an_absent_or_silent_server_is_a_warning(finished, silent, monkeypatch):
    monkeypatch.setattr(tracker, "FAREWELL_SECONDS", 3)
    warnings = []
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if silent:
            server.listen()
        tracking = Tracking(uri=f"http://127.0.0.1:{server.getsockname()[1]}")
        with tracker.Tracker(finished, tracking, warnings.append) as following:
            following.notice(next(iter(finished.histories().values())))
        assert "MLflow is behind" in warnings[-1]
        assert ("does not answer" in warnings[-1]) == silent


def test_a_task_nests_under_its_subject_and_the_report_is_attached(tmp_path):
    task = "downstream=[{relearning: {epochs: 1}}]"
    folder = run_inline(small_sweep(task), tmp_path / "a folder? #1 100%")
    tracker.sync(folder, Tracking())
    page = b'<meta name="quote_rows" content="false">'
    for name in ("stale.png", "report.html"):
        replace_report(folder, {"report.html": page, name: page})
        tracker.attach_report(folder, Tracking())
    client = MlflowClient(tracking_uri(Tracking(), folder))
    runs = client.search_runs([client.get_experiment_by_name("smoke").experiment_id])
    ids = {run.data.tags["sweep.key"]: run.info.run_id for run in runs}
    assert [each.path for each in client.list_artifacts(ids["sweep"], "report")] == [
        "report/report.html"
    ]
    assert list(tmp_path.iterdir()) == [tmp_path / "a folder? #1 100%"]
    tasks = Results(folder).tasks
    assert len(tasks) == 3
    for name, history in tasks.items():
        assert client.get_parent_run(ids[name]).info.run_id == ids[history.trial.subject]
        points = [(m.step, m.value) for m in client.get_metric_history(ids[name], "es_unseen")]
        assert points == [(i, step.metrics["es_unseen"]) for i, step in enumerate(history.steps)]
