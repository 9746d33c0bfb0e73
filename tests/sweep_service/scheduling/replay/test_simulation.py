import gzip
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from sweep_service.cli import main
from sweep_service.scheduling.replay.recordings import read_recordings
from sweep_service.scheduling.replay.summary import replay_document
from sweep_service.scheduling.sweep_state import SweepState
from tests.support.scripted_trials import (
    RATES,
    cell_of,
    drive,
    folder_of,
    peak_at,
    swept,
)

OURS = Path(__file__).parents[3] / "curves"
PEAK = peak_at(RATES[3])


def rows_of(score=PEAK, epochs=(1, 2, 3, 4, 6, 8, 10), **axes):
    return [
        {**axes, "lr": lr, "epoch": epoch, "lr_sum": lr * epoch, "agg": score(lr, epoch)}
        for lr in RATES
        for epoch in epochs
    ]


def written(tmp_path, rows):
    path = tmp_path / "curves.jsonl"
    path.write_text(
        "".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows)
    )
    return path


def invoke(path, *options):
    return CliRunner().invoke(main, ["replay", str(path), *options])


def replayed(path, *options):
    result = invoke(path, "--json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def refusal(path):
    result = invoke(path)
    assert result.exit_code == 2, result.output
    return result.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "slots", "share"),
    [("given", 1, 0.4), ("given", 8, 0.4), ("doublings", 1, 0.4), ("doublings", 8, 0.43)],
)
def test_a_grid_keeps_its_winners_for_a_share_of_the_epochs(name, slots, share, request):
    orders = 15 if slots > 1 else 1
    path = OURS / f"{name}.jsonl"
    if name == "given":
        path = request.getfixturevalue("shared") / "reference" / "lr_curves.jsonl"
    document = replay_document(read_recordings(str(path)), {"sampler": "grid"}, slots, orders)
    assert document["totals"]["regret"] <= 0.01
    assert document["totals"]["share"] <= share


@pytest.mark.slow
@pytest.mark.parametrize("slots", [1, 8])
@pytest.mark.parametrize("name", ["design", "held_out"])
def test_the_default_search_finds_the_recorded_peaks_from_shifted_ranges(name, slots):
    document = replayed(OURS / f"{name}.jsonl", "--shifts", "9", "--concurrent", str(slots))
    totals = document["totals"]
    assert totals["mean_regret"] <= 0.01 and totals["regret"] <= 0.03
    assert totals["epochs"] <= 70 * len(document["cells"])


def test_each_cell_reports_its_rate_regret_and_epochs(tmp_path):
    rows = rows_of(beta=0.1) + rows_of(peak_at(RATES[6]), beta=0.5)
    rows = [row | {"seconds": number / 7} for number, row in enumerate(rows)]
    document = replayed(written(tmp_path, rows), "--pruning", "none")
    assert [(c["cell"], c["lr"], c["regret"], c["epochs"]) for c in document["cells"]] == [
        ({"beta": 0.1}, RATES[3], 0, 80),
        ({"beta": 0.5}, RATES[6], 0, 80),
    ]
    assert (document["totals"]["share"], document["totals"]["scorings"]) == (1, 96)


def test_regret_is_the_best_final_score_less_the_chosen_rates(tmp_path):
    path = written(tmp_path, rows_of(method="npo"))
    (cell,) = replayed(path, "--pruning", "asha")["cells"]
    assert cell["regret"] == pytest.approx(1 - PEAK(cell["lr"], 10))
    assert f"{cell['regret']:.3f}" in invoke(path, "--pruning", "asha").output
    assert cell["regret"] > 0.1


def test_orders_differ_in_their_speeds_and_if_asked_in_their_starts(tmp_path):
    path = written(tmp_path, rows_of(peak_at(RATES[6])))
    for options, differ in (([], False), (["--concurrent", "8"], True), (["--shuffle"], True)):
        (cell,) = replayed(path, "--orders", "10", *options)["cells"]
        assert (cell["most_epochs"] > cell["epochs"]) == differ


@pytest.mark.parametrize("epochs", [(10,), (3, 5, 10)])
def test_a_rung_without_a_score_is_judged_at_the_next_one(tmp_path, epochs):
    (cell,) = replayed(written(tmp_path, rows_of(epochs=epochs)))["cells"]
    assert cell["lr"] == RATES[3]
    assert (cell["epochs"] < 80) == (len(epochs) > 1)


@pytest.mark.parametrize("null", [None, float("nan")])
def test_null_scores_to_the_end_are_divergence_and_before_a_score_a_gap(tmp_path, null):
    def score(lr, epoch):
        return null if (lr == RATES[-1] and epoch >= 4) or epoch == 3 else lr * epoch

    (cell,) = replayed(written(tmp_path, rows_of(score)), "--pruning", "none")["cells"]
    assert (cell["lr"], cell["regret"], cell["epochs"]) == (RATES[-2], 0, 73)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: [{"lr": 1e-5, "epoch": 10}], "line 8: the column 'lr_sum' is missing"),
        (lambda row: [], "line 7: rate 1e-05 has no final score"),
        (lambda row: [row, row], "line 9: it repeats the cell, rate and epoch of line 8"),
        (lambda row: ["lr,epoch"], "line 8: not JSON"),
        (lambda row: [row | {"agg": "high"}], "line 8: column 'agg'"),
        (lambda row: [row | {"lr_sum": 1e-9}], "line 8: lr_sum falls"),
        (lambda row: [row, row | {"method": "NPO"}], "line 9: no other row is of the cell"),
        (lambda row: [row | {"method": ["npo"]}], "line 8: column 'method'"),
        (lambda row: [dict(list(row.items())[1:])], "line 8: the column 'method' is missing"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, change, message):
    rows = rows_of(method="npo")
    assert message in refusal(written(tmp_path, ["", *rows[:6], *change(rows[6]), *rows[7:]]))


def test_a_bad_row_is_found_in_a_compressed_or_wrapped_file(tmp_path):
    rows = rows_of(method="npo")
    rows[6] |= {"lr_sum": 1e-9}
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(written(tmp_path, rows).read_bytes()))
    assert "line 7: lr_sum falls" in refusal(tmp_path / "a.jsonl.gz")
    (tmp_path / "b.json").write_text(json.dumps({"data": rows}))
    assert "data[6]: lr_sum falls" in refusal(tmp_path / "b.json")


def test_an_unpruned_sweep_replays_to_what_a_pruned_one_does(tmp_path):
    def score(lr, done, trial):
        return None if lr == RATES[-1] and done > 1 else -PEAK(lr, done)

    swept(tmp_path / "full", cell_of(mode="min", pruning="none"), score)
    pruned = swept(tmp_path / "pruned", cell_of(mode="min"), score).searches
    (cell,) = replayed(tmp_path / "full")["cells"]
    assert (cell["cell"], cell["lr"], cell["regret"]) == ({"name": "cell"}, RATES[3], 0)
    assert cell["epochs"] == sum(run.done for run in pruned) + 1
    assert "was pruned" in refusal(tmp_path / "pruned")


def test_what_is_not_a_finished_sweep_is_refused(tmp_path):
    assert "holds no sweep" in refusal(tmp_path)
    assert "cannot be read" in refusal(tmp_path / "absent.jsonl")
    drive(SweepState(folder_of(tmp_path, cell_of(pruning="none"))), PEAK, reports=25)
    assert "2 of its 8 search trials" in refusal(tmp_path)
