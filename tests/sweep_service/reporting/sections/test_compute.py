import pytest

from sweep_service.reporting.sections.compute import compute_parts
from tests.support.invented_results import (
    cell,
    invented,
    parts_of,
    points_by_label,
    script_with,
    with_earlier_trial,
)
from trainables.store.records import Outcome, Step


def test_compute_used_and_saved_and_the_score_against_it(tmp_path):
    def fields(record, trial, done):
        if (trial.lr, done) in ((1e-5, 1), (1e-3, 2)):
            return Outcome(state="pruned")
        return {"train_seconds": 60, "score_seconds": 6, "peak_bytes": 2**29 * (1 + trial.seed)}

    parts = parts_of(invented(tmp_path, [cell({"method": "npo"})], script_with(fields)))
    # Three seeds of two epochs, and one epoch of a pruned trial. Two epochs and one were spared.
    assert parts["Table:compute"].rows[0] == ["npo", *"320073", "7.70", "3.00"]
    assert parts["Table:winner_costs"].rows == [["npo", "120.0 ± 0.0", "12.0", "1.50", "–"]]
    mean = parts["Table:winners"].rows[-1][3].value
    assert points_by_label(parts["Chart:cost"].panels[0])["npo"] == ([120], [pytest.approx(mean)])


def test_a_pruned_rate_that_is_run_again_has_saved_nothing(tmp_path):
    def fields(record, trial, done):
        return Outcome(state="pruned") if (trial.lr, done) == (1e-5, 2) else {"train_seconds": 60}

    folder = invented(
        tmp_path, [cell({"method": "npo"}, {"seeds": [0]}, total=5)], script_with(fields)
    )
    steps = tuple(Step(done=done, train_seconds=60) for done in (1, 2))
    _, table, *_ = compute_parts(
        with_earlier_trial(folder, 1e-4, steps=steps, outcome=Outcome(state="pruned"))
    )
    # Without pruning, three rates take 15 epochs. These took 1, 2 + 5 and 5.
    assert table.rows[0][-4:] == ["13", "2", "13.00", "2.00"]
