from tests.support.invented_results import (
    ONE_RATE,
    grid,
    invented,
    parts_of,
    points_by_label,
    script_with,
)
from trainables.store.records import View


def view_of(tmp_path, kind, metrics):
    """Two cells, whose final `v/…` metrics are `metrics`, doubled for the second, plus the seed."""

    def fields(cell, trial, done):
        scale = 0 if trial.role else 1 + (cell.title == "b")
        return {"metrics": {f"v/{k}": scale * v + trial.seed for k, v in metrics.items()}}

    views = {"views": (View(kind=kind, prefix="v", title="V"),)}
    parts = parts_of(invented(tmp_path, grid(ONE_RATE, views, topic="ab"), script_with(fields)))
    return parts["Chart:view_v"].panels, parts["Table:view_v"]


def test_a_grid_has_a_row_for_each_model(tmp_path):
    (panel,), table = view_of(tmp_path, "grid", {"mmlu": 10, "arc": -20})
    assert (panel.rows, panel.columns) == (["Original", "Retrain", "a", "b"], ["mmlu", "arc"])
    assert panel.values == [[0, 0], [0, 0], [11, -19], [21, -39]]
    assert table.rows[-1] == ["b", "21.000 ± 1.000", "-39.000 ± 1.000"]


def test_a_matrix_is_in_the_order_of_its_numbers_and_empty_where_nothing_was_scored(tmp_path):
    panels, table = view_of(tmp_path, "matrix", {"10/10": 30, "10/2": 20, "2/2": 10})
    assert (panels[-1].title, panels[-1].rows, panels[-1].columns) == ("b", *[["2", "10"]] * 2)
    assert panels[-1].values == [[21, None], [41, 61]]
    assert table.rows[-2] == ["b", "2", "21.000 ± 1.000", "–"]


def test_a_curve_is_in_the_order_of_its_numbers_and_leaves_other_names_to_its_table(tmp_path):
    (panel,), table = view_of(tmp_path, "curve", {"10": 5, "2": 7, "mean": 6})
    assert points_by_label(panel)["b"] == ([2, 10], [15, 11])
    assert (panel.lines[-1].std, table.header[-1]) == ([1, 1], "mean")


def test_a_curve_leaves_out_a_point_that_one_seed_lacks(tmp_path):
    def fields(cell, trial, done):
        lengths = (1, 4) if trial.seed == 1 else (1, 2, 4)
        return {"metrics": {f"v/{length}": 10.0 * length for length in lengths}}

    views = {"views": (View(kind="curve", prefix="v", title="V"),)}
    parts = parts_of(invented(tmp_path, grid(ONE_RATE, views, topic="a"), script_with(fields)))
    assert points_by_label(parts["Chart:view_v"].panels[0])["a"] == ([1, 4], [10, 40])
