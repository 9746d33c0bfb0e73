"""What the tables and figures hold, before they are put into any format."""

from dataclasses import replace

import numpy as np
import pytest

from sweep_service.reporting.compute import compute_parts
from sweep_service.reporting.contents import shown_warnings
from sweep_service.reporting.results import Results
from sweep_service.reporting.tasks import task_parts
from tests.support.sweeps import run_inline, small_sweep
from tests.sweep_service.reporting.invented import cell, grid, invented, marked, parts_of
from trainables.store.records import Outcome, Step, TaskRecord, View

ONE_RATE = {"search": {"lr": 1e-4}}


def adding(fields):
    """A script whose steps also have `fields(cell, trial, done)`."""

    def script(own, trial, done):
        usual, more = {} if trial.task else marked(trial, done), fields(own, trial, done)
        if isinstance(more, Outcome):
            return more
        return usual | more | {"metrics": usual.get("metrics", {}) | more.get("metrics", {})}

    return script


def with_task(tmp_path, name, found, total=1, settings=None, reduced=()):
    """One cell, whose task gives the fields `found(trial, done)`."""
    record = TaskRecord(key="key", total=total, unit="part", reduced=reduced)
    own = cell({"method": "npo"}, ONE_RATE | {"downstream": {name: settings}}, tasks={name: record})
    return invented(tmp_path, [own], adding(lambda _, t, done: found(t, done) if t.task else {}))


def lines(panel):
    return {each.label: (list(each.x), list(each.y)) for each in panel.lines}


def test_a_sound_sweep_has_no_warning(tmp_path):
    own = cell({"method": "npo"}, metric="validation_agg")
    script = adding(lambda _, t, done: {"metrics": {"validation_agg": float(t.lr == 1e-4)}})
    assert shown_warnings(Results(invented(tmp_path, [own], script))) == []


def test_each_warning_is_given_once_with_the_cells_that_it_concerns(tmp_path):
    cells = [
        cell({"method": "edge"}, {"search": {"lr": [1e-6, 1e-5], "pruning": "none"}}),
        cell({"method": "lonely"}, {"seeds": [0]}, reduced=("few rows",)),
        cell({"method": "broken"}, cautions=("two rows are in both sets",)),
        cell({"method": "reader"}),
    ]

    def fields(own, trial, done):
        if own.title == "broken" and trial.lr == 1e-3:
            return Outcome(state="failed", cause="bad_input", reason="no such file")
        dropped = own.title == "reader" and trial.seed == 1 and done == 1
        return {"exhibits": {"dropped_context": [{"dropped_rows": 3}]}} if dropped else {}

    notes = shown_warnings(Results(invented(tmp_path, cells, adding(fields))))
    expected = [
        "edge: the winning rate is the highest tried",
        "lonely: a single seed",
        "lonely: reduced scores, not comparable with published ones (few rows)",
        "broken: 1 of its trials failed",
        "failed: no such file",
        "broken: two rows are in both sets",
        "reader: rows that did not fit in its context were dropped",
        "Every cell: the rate was chosen on the rows that it is scored on",
    ]
    assert [sum(each in note for note in notes) for each in expected] == [1] * len(notes)


def test_failures_that_are_not_listed_are_counted(tmp_path):
    failure = Outcome(state="failed", cause="bad_input", reason="lost")
    script = adding(lambda _, trial, done: {} if trial.role else failure)
    notes = Results(invented(tmp_path, grid(method="abcd"), script)).general_warnings
    assert (len(notes), notes[-1].startswith("2 more failed")) == (11, True)


def test_every_kind_of_trial_has_its_own_mark_against_the_rate(tmp_path):
    def fields(own, trial, done):
        endings = {1e-2: "diverged", 1e-3: "failed"} | ({1e-6: "pruned"} if done == 2 else {})
        state = endings.get(trial.lr)
        return Outcome(state=state, cause="bad_input") if state else {}

    search = {"lr": [1e-6, 1e-5, 1e-4, 1e-3, 1e-2], "pruning": "none"}
    folder = invented(tmp_path, [cell({"method": "npo"}, {"search": search})], adding(fields))
    (panel,) = parts_of(folder)["Chart:learning_rates"].panels
    assert {label: (x, np.round(y, 1).tolist()) for label, (x, y) in lines(panel).items()} == {
        "completed": ([1e-5, 1e-4], [0.4, 0.5]),
        "pruned (score when stopped)": ([1e-6], [0.3]),
        "winner": ([1e-4], [0.5]),
        "diverged": ([1e-2], []),
        "failed": ([1e-3], []),
        "Original": ([], [0.5]),
        "Retrain": ([], [0.5]),
    }
    assert len({each.style for each in panel.lines}) == 7


def test_compute_used_and_saved_and_the_score_against_it(tmp_path):
    def fields(own, trial, done):
        if (trial.lr, done) in ((1e-5, 1), (1e-3, 2)):
            return Outcome(state="pruned")
        return {"train_seconds": 60, "score_seconds": 6, "peak_bytes": 2**29 * (1 + trial.seed)}

    parts = parts_of(invented(tmp_path, [cell({"method": "npo"})], adding(fields)))
    # Three seeds of two epochs, and one epoch of a pruned trial. Two epochs and one were spared.
    assert parts["Table:compute"].rows[0] == ["npo", *"320073", "7.70", "3.00"]
    assert parts["Table:winner_costs"].rows == [["npo", "120.0 ± 0.0", "12.0", "1.50", "–"]]
    mean = parts["Table:winners"].rows[-1][3].value
    assert lines(parts["Chart:cost"].panels[0])["npo"] == ([120], [pytest.approx(mean)])


def twice(folder, lr, **first):
    """The results, had that rate an earlier trial that differs in `first`."""
    histories = folder.histories()
    run = next(e for e in histories.values() if (e.trial.stage, e.trial.lr) == ("search", lr))
    earlier = replace(run, trial=run.trial.model_copy(update={"id": "first"}), **first)
    before = {"first": earlier} if first else {}
    return Results(folder, before | histories | {"first": earlier})


def test_a_pruned_rate_that_is_run_again_has_saved_nothing(tmp_path):
    def fields(own, trial, done):
        return Outcome(state="pruned") if (trial.lr, done) == (1e-5, 2) else {"train_seconds": 60}

    folder = invented(tmp_path, [cell({"method": "npo"}, {"seeds": [0]}, total=5)], adding(fields))
    steps = tuple(Step(done=done, train_seconds=60) for done in (1, 2))
    _, table, *_ = compute_parts(twice(folder, 1e-4, steps=steps, outcome=Outcome(state="pruned")))
    # Without pruning, three rates take 15 epochs. These took 1, 2 + 5 and 5.
    assert table.rows[0][-4:] == ["13", "2", "13.00", "2.00"]


def test_a_point_that_was_drawn_twice_does_not_tie_with_itself(tmp_path):
    own = cell({"method": "npo"}, {"search": {"lr": [1e-5, 1e-4], "pruning": "none"}})
    (result,) = twice(invented(tmp_path, [own]), 1e-4).cells
    assert result.warnings == [
        "the winning rate is the highest tried; a better one may lie beyond it"
    ]


@pytest.mark.parametrize(("other_rows", "warned"), [("a", False), ("b", True)])
def test_one_retrain_for_different_rows_is_warned_of(tmp_path, other_rows, warned):
    rows = {"one": "a", "two": other_rows}
    cells = [cell({"split": k}, ONE_RATE, data={"episodes": v}) for k, v in rows.items()]
    notes = shown_warnings(Results(invented(tmp_path, cells, steps=0)))
    assert any("retrain is the Retrain of cells that train on" in e for e in notes) == warned


def test_a_task_that_ended_early_is_warned_of(tmp_path):
    folder = with_task(tmp_path, "relearning", lambda _, done: {"epoch": done - 1}, total=3)
    histories = folder.histories()
    run = next(each for each in histories.values() if each.trial.task and each.trial.seed == 1)
    histories[run.trial.id] = replace(run, steps=run.steps[:2])
    results = Results(folder, histories)
    *_, table = task_parts(folder, results, results.groups[0])
    assert table.rows[-1] == ["npo", "after 1", "2 of 3", "ended early"]
    (note,) = results.warnings
    assert note.startswith(f"relearning on {run.trial.subject} ended after 2 of 3 points")


@pytest.mark.parametrize(("unit", "x"), [("epoch", [1, 2]), ("round", [0.5, 1])])
def test_methods_that_count_in_other_units_share_no_axis_of_them(tmp_path, unit, x):
    cells = [cell({"method": "a"}, ONE_RATE, total=4), cell({"method": "b"}, ONE_RATE, unit=unit)]
    parts = parts_of(invented(tmp_path, cells, adding(lambda _, t, d: {"logged": {"loss": d}})))
    assert lines(parts["Chart:epochs"].panels[0])["b"][0] == x
    assert lines(parts["Chart:logged"].panels[0])["b"] == (x, [1, 2])


def viewed(tmp_path, kind, metrics):
    """Two cells, whose final `v/…` metrics are `metrics`, doubled for the second, plus the seed."""

    def fields(own, trial, done):
        scale = 0 if trial.role else 1 + (own.title == "b")
        return {"metrics": {f"v/{k}": scale * v + trial.seed for k, v in metrics.items()}}

    views = {"views": (View(kind=kind, prefix="v", title="V"),)}
    parts = parts_of(invented(tmp_path, grid(ONE_RATE, views, topic="ab"), adding(fields)))
    return parts["Chart:view_v"].panels, parts["Table:view_v"]


def test_a_grid_has_a_row_for_each_model(tmp_path):
    (panel,), table = viewed(tmp_path, "grid", {"mmlu": 10, "arc": -20})
    assert (panel.rows, panel.columns) == (["Original", "Retrain", "a", "b"], ["mmlu", "arc"])
    assert panel.values == [[0, 0], [0, 0], [11, -19], [21, -39]]
    assert table.rows[-1] == ["b", "21.000 ± 1.000", "-39.000 ± 1.000"]


def test_a_matrix_is_in_the_order_of_its_numbers_and_empty_where_nothing_was_scored(tmp_path):
    panels, table = viewed(tmp_path, "matrix", {"10/10": 30, "10/2": 20, "2/2": 10})
    assert (panels[-1].title, panels[-1].rows, panels[-1].columns) == ("b", *[["2", "10"]] * 2)
    assert panels[-1].values == [[21, None], [41, 61]]
    assert table.rows[-2] == ["b", "2", "21.000 ± 1.000", "–"]


def test_a_curve_is_in_the_order_of_its_numbers_and_leaves_other_names_to_its_table(tmp_path):
    (panel,), table = viewed(tmp_path, "curve", {"10": 5, "2": 7, "mean": 6})
    assert lines(panel)["b"] == ([2, 10], [15, 11])
    assert (panel.lines[-1].std, table.header[-1]) == ([1, 1], "mean")


def test_exhibits_of_all_units_are_joined(tmp_path):
    def fields(own, trial, done):
        row = {"dream": f"seed {trial.seed}", **({"reward": 0.25} if done == 2 else {})}
        return {} if trial.role else {"exhibits": {"sample_dreams": [row]}}

    folder = invented(tmp_path, [cell({"method": "seal"}, unit="round")], adding(fields))
    table = parts_of(folder)["Table:exhibit_sample_dreams"]
    assert (table.title, table.header) == ("Sample dreams", ["Cell", "Round", "dream", "reward"])
    assert table.rows == [["seal", "1", "seed 0", "–"], ["seal", "2", "seed 0", "0.2500"]]


def test_a_references_answer_stands_beside_each_winners_on_either_side(tmp_path):
    def fields(own, trial, done):
        side = "forget" if own.title == "a" else "retain"
        row = {"side": side, "question": "Q", "answer": "A", "generation": trial.role or own.title}
        return {"exhibits": {"generations": [row]}}

    folder = invented(tmp_path, grid(ONE_RATE, topic="ab"), adding(fields))
    shared = [("Expected", "A"), ("Original", "original"), ("Retrain", "retrain")]
    assert parts_of(folder)["Table:generations"].rows == [
        [side, "Q", *each]
        for side, own in (("forget", "a"), ("retain", "b"))
        for each in (*shared, (own, own))
    ]


def test_relearning_is_a_mean_over_seeds(tmp_path):
    def found(trial, done):
        level = {"original": 9, "retrain": 0}.get(trial.role, 2 * trial.seed)
        return {"epoch": done - 1, "metrics": {"es_relearned": level + done, "es_unseen": level}}

    folder = with_task(tmp_path, "relearning", found, total=2)
    parts = parts_of(folder)
    relearned, unseen = map(lines, parts["Chart:relearning"].panels)
    curves = {"npo": [3, 4], "Original": [10, 11], "Retrain": [1, 2]}
    assert relearned == {name: ([0, 1], y) for name, y in curves.items()}
    assert unseen["npo"] == ([0, 1], [2, 2])
    assert parts["Table:relearning"].rows[-1] == ["npo", "1", "3", "4.000 ± 2.000", "2.000 ± 2.000"]


def test_a_length_beyond_the_window_is_marked_and_warned_of_but_never_scored(tmp_path):
    parts = [
        {"niah/512/accuracy": 0.5, "niah/512/beyond_window": 0},
        {"niah/4096/beyond_window": 4},
    ]
    folder = with_task(
        tmp_path, "long_context", lambda _, done: {"metrics": parts[done - 1]}, 2, None, ("4 rows",)
    )
    shown = parts_of(folder)
    drawn = lines(shown["Chart:long_context"].panels[0])
    assert (drawn["npo"], drawn["rows beyond the model's window"]) == (([512], [0.5]), ([4096], []))
    assert "4 rows" in shown["Chart:long_context"].note
    assert "4 rows" in shown["Table:long_context"].note
    assert shown_warnings(Results(folder)) == [
        "long_context: rows beyond the model's window were not scored (niah/4096).",
        "npo: reduced long_context, not comparable with published ones (4 rows).",
    ]


def test_any_other_task_is_a_table(tmp_path):
    def found(trial, done):
        return {"metrics": {"piqa/acc": 0.5 + trial.seed / 100, "piqa/truncations": 2}}

    folder = with_task(tmp_path, "lm_eval", found, settings={"tasks": "piqa"})
    table = parts_of(folder)["Table:lm_eval"]
    assert (table.rows[-1], table.folded) == (["npo", "3", "0.5100 ± 0.0100", "2 ± 0"], False)
    assert Results(folder).warnings == [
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
    assert {name: len(parts[f"Chart:{name}"].panels) for name in panels} == panels
    answering = {row[2] for row in parts["Table:generations"].rows}
    assert answering >= {"Expected", "Original", "Retrain", "npo × adamw"}
