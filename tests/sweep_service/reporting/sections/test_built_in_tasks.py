from dataclasses import replace

import pytest

from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import merged_warnings, unmerged_warnings
from sweep_service.reporting.sections.base import GroupContext
from sweep_service.reporting.sections.tasks import task_parts
from tests.support.invented_results import (
    parts_of,
    points_by_label,
    task_folder,
)
from tests.support.sweeps import run_inline, small_sweep


def test_a_task_that_ended_early_is_warned_of(tmp_path):
    folder = task_folder(tmp_path, "relearning", lambda _, done: {"epoch": done - 1}, total=3)
    histories = folder.histories()
    run = next(run for run in histories.values() if run.trial.task and run.trial.seed == 1)
    histories[run.trial.id] = replace(run, steps=run.steps[:2])
    results = Results(folder, histories)
    *_, table = task_parts(GroupContext(results, results.groups[0], []))
    assert table.rows[-1] == ["npo", "after 1", "2 of 3", "ended early"]
    (note,) = unmerged_warnings(results)
    assert note.startswith(f"relearning on {run.trial.subject} ended after 2 of 3 points")


def test_relearning_is_a_mean_over_seeds(tmp_path):
    def fields(trial, done):
        level = {"original": 9, "retrain": 0}.get(trial.role, 2 * trial.seed)
        return {"epoch": done - 1, "metrics": {"es_relearned": level + done, "es_unseen": level}}

    folder = task_folder(tmp_path, "relearning", fields, total=2)
    parts = parts_of(folder)
    relearned, unseen = map(points_by_label, parts["Chart:relearning"].panels)
    curves = {"npo": [3, 4], "Original": [10, 11], "Retrain": [1, 2]}
    assert relearned == {name: ([0, 1], y) for name, y in curves.items()}
    assert unseen["npo"] == ([0, 1], [2, 2])
    assert parts["Table:relearning"].rows[-1] == ["npo", "1", "3", "4.000 ± 2.000", "2.000 ± 2.000"]


def test_a_length_beyond_the_window_is_marked_and_warned_of_but_never_scored(tmp_path):
    steps = [
        {"mk_niah_2/512/accuracy": 0.5, "mk_niah_2/512/beyond_window": 0},
        {"mk_niah_2/4096/beyond_window": 4},
    ]
    folder = task_folder(
        tmp_path, "long_context", lambda _, done: {"metrics": steps[done - 1]}, 2, None, ("4 rows",)
    )
    parts = parts_of(folder)
    drawn = points_by_label(parts["Chart:long_context"].panels[0])
    assert (drawn["npo"], drawn["rows beyond the model's window"]) == (([512], [0.5]), ([4096], []))
    assert "4 rows" in parts["Chart:long_context"].note
    assert "4 rows" in parts["Table:long_context"].note
    assert merged_warnings(Results(folder)) == [
        "long_context: rows beyond the model's window were not scored (mk_niah_2/4096).",
        "npo: reduced long_context, not comparable with published ones (4 rows).",
    ]


def test_a_task_that_declares_no_figure_is_a_table(tmp_path):
    def fields(trial, done):
        return {"metrics": {"piqa/acc": 0.5 + trial.seed / 100, "piqa/truncations": 2}}

    folder = task_folder(tmp_path, "lm_eval", fields, settings={"tasks": "piqa"})
    table = parts_of(folder)["Table:lm_eval"]
    assert (table.rows[-1], table.folded) == (["npo", "3", "0.5100 ± 0.0100", "2 ± 0"], False)
    assert unmerged_warnings(Results(folder)) == [
        "lm_eval: prompts were cut to fit the model's window (piqa)."
    ]


@pytest.mark.slow
def test_what_the_real_tasks_and_diagnostics_store_is_drawn(tmp_path):
    sweep = small_sweep(
        "downstream={relearning: {epochs: 1}, long_context: {benchmarks: mk_niah_2,"
        " lengths: [512], rows: 1, max_new_tokens: 1}}",
        "diagnostics={covariance: {samples: 2}, selectivity: {rows: 2}, trajectories: {rows: 2},"
        " matched_time: {stretch: 1}, spectral_exponent: {exponents: [0, 1]}}",
        "per_cell=[{when: {optimizer: spectral}, set: {downstream: [], diagnostics: []}}]",
    )
    parts = parts_of(run_inline(sweep, tmp_path))
    panels = {"relearning": 2, "long_context": 1, "covariance": 3, "selectivity": 5}
    panels |= {"trajectories": 4, "matched_time": 1, "optimizer_setting": 4}
    assert {panel.x for panel in parts["Chart:objective"].panels} == {"step"}
    assert [panel.y for panel in parts["Chart:loss_terms"].panels] == ["forget term"]
    assert {name: len(parts[f"Chart:{name}"].panels) for name in panels} == panels
    answering = {row[2] for row in parts["Table:generations"].rows}
    assert answering >= {"Expected", "Original", "Retrain", "npo × adamw"}
