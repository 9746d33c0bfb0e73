import pytest

from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.time_left import format_duration, seconds_left
from tests.support.invented_results import ONE_RATE, grid, invented, marked
from trainables.store.controls import set_cancelled


def timed(cell, trial, done):
    """An epoch takes 100 s in one cell and 10 s in the other, and the last is scored for 5 s."""
    epoch = 0 if trial.role else {"a": 100, "b": 10}[cell.axes["method"]]
    scores = marked(trial, done) | {"score_seconds": 5} if done == trial.total else {}
    return scores | {"train_seconds": epoch}


def after(path, steps):
    """Two cells of one rate, three seeds and two epochs. The references take two steps."""
    return invented(path, grid(ONE_RATE, method="ab"), timed, steps)


def test_nothing_is_guessed_before_a_trial_has_trained_and_nothing_is_left_at_the_end(tmp_path):
    assert seconds_left(Results(after(tmp_path / "start", 2)), 1) is None
    assert seconds_left(Results(after(tmp_path / "end", 99)), 1) == 0


def test_each_cell_goes_at_its_own_pace_and_a_cancelled_one_takes_no_time(tmp_path):
    folder = after(tmp_path, 2 + 6 + 1)  # The first cell, and an epoch of the second.
    assert seconds_left(Results(folder), 1) == pytest.approx(5 * 10 + 3 * 5)
    # However many slots there are, the other seeds wait for the search.
    assert seconds_left(Results(folder), 100) >= 3 * 10 + 2 * 5

    folder = after(tmp_path / "early", 2 + 1)  # The second cell is taken to be like the first.
    assert seconds_left(Results(folder), 1) == pytest.approx(11 * 100 + 6 * 5)
    assert seconds_left(Results(folder), 2) == pytest.approx(6 * 100 + 3 * 5)
    set_cancelled(folder.files, folder.manifest.cells[1].id, True)
    assert seconds_left(Results(folder), 1) == pytest.approx(5 * 100 + 3 * 5)


def test_durations():
    expected = {2: "10 s", 44: "40 s", 59: "1 min", 5000: "83 min", 9000: "2.5 h", 90000: "25 h"}
    assert {seconds: format_duration(seconds) for seconds in expected} == expected
