from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import ttest_rel

from sweep_service.reporting.analysis.differences import (
    compare_cells,
)
from sweep_service.reporting.analysis.results import Results
from tests.support.invented_results import (
    ONE_RATE,
    ROWS,
    cell,
    grid,
    invented,
    marked,
    parts_of,
    references,
)
from trainables.benchmarks.factory import open_benchmark
from trainables.benchmarks.sample import Sample, _draws
from trainables.benchmarks.shared.resampling import RESAMPLES
from trainables.store.records import Outcome


def at(levels, noise=0.01):
    """Each cell scores the level of its last axis' value."""
    return lambda record, trial, done: marked(
        trial, done, levels.get([*record.axes.values()][-1], 0.5), noise
    )


def pair(tmp_path, levels, settings=ONE_RATE, **fields):
    return invented(tmp_path, grid(settings, fields, optimizer=["adamw", "soap"]), at(levels))


def only_comparison(folder):
    (group,) = Results(folder).groups
    (comparison,) = compare_cells(folder, group)
    return comparison


def bold(folder):
    table = parts_of(folder)["Table:winners"]
    return {(table.rows[row][0], table.header[column]) for row, column in table.bold}


def test_the_intervals_are_those_of_drawing_seeds_and_rows_by_index(tmp_path):
    def script(record, trial, done):
        shift = 0.02 * trial.seed * (record.axes["optimizer"] == "soap")
        return marked(trial, done, 0.45 + shift + 0.03 * trial.seed, noise=0.05)

    settings = ONE_RATE | {"seeds": [0, 1, 2, 3]}
    folder = invented(tmp_path, grid(settings, optimizer=["adamw", "soap"]), script)
    ((first, second, gap),) = only_comparison(folder).pairs
    stored = [
        [folder.trial(r.trial.id).examples() for r in member.result.runs]
        for member in (first, second)
    ]
    marks = np.array([[[row["mark"] for row in run] for run in runs] for runs in stored])
    marks = marks.reshape(2, 4, 2, ROWS)  # Cell, seed, split, row.

    draws, generator = 8000, np.random.default_rng(1)
    mem, util = (
        marks[:, :, split, generator.integers(ROWS, size=(draws, ROWS))].mean(-1)
        for split in (0, 1)
    )
    aggs = 2 * mem * util / (mem + util)
    seeds = generator.integers(4, size=(4, draws))
    expected = np.percentile(np.take_along_axis(aggs[0] - aggs[1], seeds, 0).mean(0), [2.5, 97.5])
    assert (first.label, gap.resampled) == ("soap", ("seeds", "rows"))
    assert gap.bootstrap == pytest.approx(expected, abs=0.04 * np.ptp(expected))

    finals = [[run.metrics["agg"] for run in member.result.runs] for member in (first, second)]
    assert gap.mean == pytest.approx(np.mean(finals[0]) - np.mean(finals[1]))
    assert gap.t == pytest.approx(tuple(ttest_rel(*finals).confidence_interval()))


def test_a_single_seeds_score_has_its_interval_over_rows(tmp_path):
    folder = pair(tmp_path, {"soap": 0.7}, ONE_RATE | {"seeds": 0})
    table = parts_of(folder)["Table:winners"]
    assert table.header[-2:] == ["Agg low", "Agg high"]
    # Agg is about the mean of two splits' means, each of 30 rows spread evenly over ±0.1.
    margin = 1.96 * np.linspace(-0.1, 0.1, ROWS).std() / np.sqrt(2 * ROWS)
    for row in table.rows[2:]:
        agg, low, high = (float(row[i]) for i in (3, -2, -1))
        assert (agg - low, high - agg) == pytest.approx((margin, margin), abs=0.002)


@pytest.mark.parametrize(("ends_in_a_model", "seconds"), [(True, 2 * 3), (False, 2 * 3 + 50)])
def test_learning_at_the_test_counts_as_compute(tmp_path, ends_in_a_model, seconds):
    def script(record, trial, done):
        return marked(trial, done) | {"train_seconds": 3, "score_seconds": 50}

    cells = grid(ONE_RATE, {"ends_in_a_model": ends_in_a_model}, optimizer=["adamw"])
    (panel,) = parts_of(invented(tmp_path, cells, script))["Chart:cost"].panels
    assert {x for line in panel.lines if line.label == "adamw" for x in line.x} == {seconds}


def test_rows_that_are_hard_for_both_cells_add_no_width(tmp_path):
    cells = grid(ONE_RATE, optimizer=["adamw", "soap"])
    ((*_, gap),) = only_comparison(invented(tmp_path, cells, at({"soap": 0.51}, noise=0))).pairs
    # Drawn apart for each cell, these rows would give about ±0.02.
    assert gap.bootstrap == pytest.approx((0.01, 0.01), abs=1e-4)


def test_splits_of_equal_size_are_resampled_independently():
    rows = [{"split": s, "row": i, "x": i % 2} for s in ("forget", "holdout") for i in range(50)]
    sample = Sample(rows, RESAMPLES)
    gaps = sample.mean("forget", "x") - sample.mean("holdout", "x")
    # Two means of 50 fair coins. Drawn alike, they would never differ.
    assert gaps.std() == pytest.approx(np.sqrt(2 * 0.25 / 50), rel=0.06)


def test_a_resampled_agg_is_tofus_own_on_the_repeated_rows_of_both_models(finished):
    result = Results(finished).cells[0]
    benchmark = open_benchmark(result.cell.settings.benchmark)
    names = result.runs[0].trial.id, result.cell.references["retrain"].scored_by
    samples = [Sample(finished.trial(name).examples(), RESAMPLES) for name in names]

    def repeated(sample, draw):
        rows = [
            row
            for split, split_rows in sample.splits.items()
            for row, times in zip(
                split_rows, _draws(split, len(split_rows), RESAMPLES)[draw], strict=True
            )
            for _ in range(int(times))
        ]
        return [row | {"row": number} for number, row in enumerate(rows)]

    metrics = benchmark.metrics(*samples)
    assert np.ptp(metrics["mem"][:5]) > 0
    for draw in range(5):
        expected = benchmark.aggregate(*(repeated(sample, draw) for sample in samples))
        assert {k: v[draw] for k, v in metrics.items()} == pytest.approx(
            {k: expected[k] for k in metrics}
        )


@pytest.mark.parametrize(
    ("levels", "settings", "fields", "expected"),
    [
        ({"soap": 0.6}, {}, {}, {("soap", "Agg")}),
        ({"soap": 0.6}, {}, {"mode": "min"}, {("adamw", "Agg")}),
        ({"soap": 0.5001}, {}, {}, set()),
        ({"soap": 0.9}, {"seeds": [0]}, {}, set()),
    ],
)
def test_only_a_clear_winner_is_bold(tmp_path, levels, settings, fields, expected):
    assert bold(pair(tmp_path, levels, ONE_RATE | settings, **fields)) == expected


def test_a_lead_over_a_cell_with_a_failed_trial_is_not_bold(tmp_path):
    def script(record, trial, done):
        if record.axes["optimizer"] == "adamw" and trial.lr == 1e-3:
            return Outcome(state="failed", cause="bad_input")
        return at({"soap": 0.9})(record, trial, done)

    folder = invented(tmp_path, grid(optimizer=["adamw", "soap"]), script)
    assert only_comparison(folder).pairs[0][2].sign == 1
    assert bold(folder) == set()


def test_optimizers_are_compared_and_listed_within_each_method(tmp_path):
    cells = grid(ONE_RATE, optimizer=["adamw", "soap"], method=["npo", "rmu"])

    def script(record, trial, done):
        return marked(trial, done, 0.6 if record.title in ("soap × npo", "adamw × rmu") else 0.5)

    folder = invented(tmp_path, cells, script)
    table = parts_of(folder)["Table:winners"]
    order = ["adamw × npo", "soap × npo", "adamw × rmu", "soap × rmu"]
    assert ([row[0] for row in table.rows[2:]], table.rules) == (order, {2, 4})
    assert bold(folder) == {("soap × npo", "Agg"), ("adamw × rmu", "Agg")}
    assert "differs from it only in optimizer" in table.note


def test_a_method_with_data_of_its_own_is_compared_with_the_others(tmp_path):
    cells = [cell({"method": "a"}, ONE_RATE, data={"method.encoder": "1"}), cell({"method": "b"})]
    assert bold(invented(tmp_path, cells, at({"a": 0.7}))) == {("a", "Agg")}


def test_cells_that_forget_different_things_share_a_table_but_are_no_rivals(tmp_path):
    name = cell({}).settings.benchmark.name
    cells = [
        cell({"topic": topic}, ONE_RATE | {"benchmark": {"name": name, "topic": topic}})
        for topic in "ab"
    ]
    parts = parts_of(invented(tmp_path, cells, at({"a": 0.9})))
    assert len(parts["Table:winners"].rows) == 4
    assert not parts["Table:winners"].bold and "Table:differences" not in parts


def test_each_retrain_has_its_own_table(tmp_path):
    cells = [
        cell({"retrain": name}, ONE_RATE, references=references(retrain=name), against="original")
        for name in "ab"
    ]
    parts = parts_of(invented(tmp_path, cells, at({"a": 0.2, "b": 0.8})))
    shown = [parts[f"Table:winners_{n}"].rows[1] for n in (1, 2)]
    assert [(row[0], round(row[3].value, 1)) for row in shown] == [
        ("Retrain", 0.2),
        ("Retrain", 0.8),
    ]


@pytest.mark.parametrize(
    ("metric", "declared", "winner"), [("dev_agg", True, "soap"), ("val_agg", False, "adamw")]
)
def test_a_rate_chosen_on_validation_rows_is_compared_on_the_test_rows(
    tmp_path, metric, declared, winner
):
    def script(record, trial, done):
        step = at({"soap": 0.6})(record, trial, done)
        return step | {"metrics": step["metrics"] | {metric: -step["metrics"]["agg"]}}

    fields = {"metric": metric, "chosen_on_validation": declared}
    folder = invented(tmp_path, grid(ONE_RATE, fields, optimizer=["adamw", "soap"]), script)
    comparison = only_comparison(folder)
    assert (comparison.metric, comparison.winner.cell.title) == (
        "agg" if declared else metric,
        winner,
    )
    assert bold(folder) == ({("soap", "Agg")} if declared else set())


def test_without_stored_resamplings_only_seeds_are_resampled(tmp_path):
    cells = grid(ONE_RATE, optimizer=["adamw", "soap"])
    folder = invented(tmp_path, cells, lambda _, t, done: marked(t, done) | {"resampled": {}})
    table = parts_of(folder)["Table:differences"]
    assert table.rows[0][-1] == "seeds" and "SampledBenchmark" in table.note


def test_rows_that_no_longer_give_the_stored_score_are_not_resampled(finished):
    histories = finished.histories()
    run = Results(finished).cells[0].runs[1]
    other = run.steps[-1].model_copy(update={"metrics": {"agg": 0.7}})
    histories[run.trial.id] = replace(run, steps=(other,))
    (comparison,) = compare_cells(finished, Results(finished, histories).groups[0])
    assert (
        comparison.pairs[0][2].resampled == ("seeds",)
        and "no longer" in comparison.why_rows_not_resampled
    )


def test_cells_with_different_objectives_are_not_compared(tmp_path):
    metrics = {"adamw": "agg", "soap": "agg", "muon": "mem"}
    folder = invented(tmp_path, [cell({"optimizer": k}, metric=v) for k, v in metrics.items()])
    (comparison,) = compare_cells(folder, Results(folder).groups[0])
    assert [member.label for member in comparison.cells.members] == ["adamw", "soap"]
