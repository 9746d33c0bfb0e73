from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import merged_warnings
from sweep_service.reporting.live.status import status_document
from tests.support.invented_results import ONE_RATE, grid, invented, script_with
from trainables.store.records import TaskRecord


def test_a_shared_task_outlives_the_cell_that_began_it(tmp_path):
    tasks = {"tasks": {"relearning": TaskRecord(key="key", total=1, unit="point")}}
    both = grid(ONE_RATE | {"downstream": ["relearning"]}, tasks, method="ab")
    script = script_with(lambda *_: {})
    histories = invented(tmp_path, both, script).histories().values()
    (began,) = {run.trial.cell for run in histories if run.trial.task and run.trial.role}
    without = grid(ONE_RATE, method="ab")
    cells = [new if old.id == began else old for old, new in zip(both, without, strict=True)]
    results = Results(invented(tmp_path, cells, script))
    downstream = status_document(results, live=False)["downstream"]
    # Original, Retrain, and the other cell's three seeds.
    assert [task["progress"] for task in downstream] == [
        {"done": 1, "total": 1, "unit": "point"}
    ] * 5
    assert merged_warnings(results) == []
