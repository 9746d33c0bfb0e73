import numpy as np
import pytest

from tests.support.invented_results import (
    cell,
    invented,
    parts_of,
    points_by_label,
    script_with,
)
from trainables.store.records import Outcome


def test_every_kind_of_trial_has_its_own_mark_against_the_rate(tmp_path):
    def fields(record, trial, done):
        endings = {1e-2: "diverged", 1e-3: "failed"} | ({1e-6: "pruned"} if done == 2 else {})
        state = endings.get(trial.lr)
        return Outcome(state=state, cause="bad_input") if state else {}

    search = {"lr": [1e-6, 1e-5, 1e-4, 1e-3, 1e-2], "pruning": "none"}
    folder = invented(tmp_path, [cell({"method": "npo"}, {"search": search})], script_with(fields))
    (panel,) = parts_of(folder)["Chart:learning_rates"].panels
    assert {
        label: (x, np.round(y, 1).tolist()) for label, (x, y) in points_by_label(panel).items()
    } == {
        "completed": ([1e-5, 1e-4], [0.4, 0.5]),
        "pruned (score when stopped)": ([1e-6], [0.3]),
        "winner": ([1e-4], [0.5]),
        # 5% of 0.5 is lost in a quarter of the power of ten below, and nothing above has a score.
        "width of the peak": (pytest.approx([10**-4.25, 1e-4], rel=0.02), [0.5, 0.5]),
        "diverged": ([1e-2], []),
        "failed": ([1e-3], []),
        "Original": ([], [0.2]),
        "Retrain": ([], [0.5]),
    }
    assert len({line.style for line in panel.lines}) == 8
