import socket

import pytest
from mlflow import MlflowClient

from sweep_service.reporting.results import Results
from sweep_service.tracking.mirror import Mirror
from sweep_service.tracking.tracker import Tracker
from tests.support.sweeps import own_trials

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tracked(finished, tmp_path_factory):
    """The finished sweep, shown to MLflow twice over, as after a restart."""
    uri = f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db"
    for _ in range(2):
        mirror = Mirror(finished, uri, "experiment")
        for history in finished.histories().values():
            mirror.show(history)
        mirror.conclude()
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("experiment").experiment_id])
    assert len(runs) == 1 + 2 + len(finished.histories())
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


def test_an_absent_server_is_a_warning(finished):
    warnings = []
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with Tracker(finished, uri, "experiment", warnings.append) as tracker:
            tracker.notice(next(iter(finished.histories().values())))
    assert "MLflow is behind" in warnings[-1]
