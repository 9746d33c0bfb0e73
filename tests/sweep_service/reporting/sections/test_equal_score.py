"""The table of the time to an equal score."""

from tests.support.invented_results import grid, invented, parts_of, script_with
from trainables.store.records import TaskRecord

# Each method's seconds for an epoch, and its scores from epoch 0.
CURVES = {"npo": (1, [0.0, 0.25, 0.5, 0.25]), "rmu": (4, [0.0, 0.75, 1.0, 1.0])}


def test_each_model_is_timed_to_each_models_best_score(tmp_path):
    def fields(cell, trial, done):
        seconds, scores = CURVES[cell.axes["method"]]
        if not trial.task:
            return {}
        metrics = {"agg": scores[done - 1], "seconds": (done - 1) * (seconds + trial.seed - 1)}
        return {"epoch": done - 1, "metrics": metrics}

    settings = {"search": {"lr": 1e-4}, "diagnostics": ["matched_time"]}
    tasks = {"matched_time": TaskRecord(key="key", total=4, unit="point")}
    cells = [
        c
        for name in CURVES
        for c in grid(settings | {"method": name}, {"tasks": tasks}, method=[name])
    ]
    table = parts_of(invented(tmp_path, cells, script_with(fields)))[
        "Table:matched_time_equal_score"
    ]
    assert table.header == ["Model", "0.500 (npo)", "1.000 (rmu)"]
    # rmu passes 0.5 two thirds of the way through its first epoch.
    assert table.rows == [["npo", "2.00", "not reached"], ["rmu", "2.67", "8.00"]]
