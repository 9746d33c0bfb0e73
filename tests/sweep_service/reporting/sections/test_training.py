import pytest

from tests.support.invented_results import (
    ONE_RATE,
    cell,
    invented,
    parts_of,
    points_by_label,
    script_with,
)


@pytest.mark.parametrize(("unit", "x"), [("epoch", [1, 2]), ("round", [0.5, 1])])
def test_methods_that_count_in_other_units_share_no_axis_of_them(tmp_path, unit, x):
    cells = [cell({"method": "a"}, ONE_RATE, total=4), cell({"method": "b"}, ONE_RATE, unit=unit)]
    parts = parts_of(
        invented(tmp_path, cells, script_with(lambda _, t, d: {"logged": {"loss": d}}))
    )
    assert points_by_label(parts["Chart:epochs"].panels[0])["b"][0] == x
    assert points_by_label(parts["Chart:logged"].panels[0])["b"] == (x, [1, 2])


def test_exhibits_of_all_units_are_joined(tmp_path):
    def fields(record, trial, done):
        row = {"dream": f"seed {trial.seed}", **({"reward": 0.25} if done == 2 else {})}
        return {} if trial.role else {"exhibits": {"sample_dreams": [row]}}

    folder = invented(tmp_path, [cell({"method": "seal"}, unit="round")], script_with(fields))
    table = parts_of(folder)["Table:exhibit_sample_dreams"]
    assert (table.title, table.header) == ("Sample dreams", ["Cell", "Round", "dream", "reward"])
    assert table.rows == [["seal", "1", "seed 0", "–"], ["seal", "2", "seed 0", "0.2500"]]


def two_terms(record, trial, done):
    """Three steps an epoch. The cell `old` stores only their means, as earlier formats do."""
    by_step = {step: {"loss": 10 * done + step} for step in (1, 2, 3)}
    logged = {"loss": 10 * done + 2, "loss_forget": -done, "loss_retain": 2 * done}
    return {"logged": logged, "by_step": {} if record.axes["method"] == "old" else by_step}


@pytest.mark.parametrize(
    ("other", "axis", "points"),
    [
        ("b", "step", ([1, 2, 3, 4, 5, 6], [11, 12, 13, 21, 22, 23])),
        ("old", "epoch", ([1, 2], [12, 22])),
    ],
)
def test_the_loss_is_drawn_against_steps_if_every_run_has_them(tmp_path, other, axis, points):
    cells = [cell({"method": name}, ONE_RATE) for name in ("a", other)]
    parts = parts_of(invented(tmp_path, cells, script_with(two_terms)))
    (panel,), (terms,) = parts["Chart:objective"].panels, parts["Chart:loss_terms"].panels
    assert (panel.x, points_by_label(panel)["a"]) == (axis, points)
    assert (terms.x, terms.y) == ("retain term", "forget term")
    assert points_by_label(terms)[other] == ([2, 4], [-1, -2])
