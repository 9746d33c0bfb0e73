import pytest

from search_spaces.errors import BadInput
from sweep_service.reporting.analysis.results import Results
from sweep_service.run.export.write import select_weights
from tests.support.invented_results import cell, invented, parts_of
from tests.support.landscapes import HIGH, LOW, doublings
from tests.support.sweeps import prepared, run_inline, small_sweep

SPLIT = [f"benchmark.{word}" for word in ("generated_authors=20", "retain_rows=12")]
SPLIT += ["benchmark.utility_rows=12", "benchmark.validation_share=0.5"]


def constrained(tmp_path, util, **search):
    """Mem rises with the rate. Original's Util is 0.8, so 0.76 has to be kept."""

    def script(record, trial, done):
        x = 0 if trial.role else doublings(trial.lr * done / trial.total)
        metrics = {
            "agg": 0.5,
            "mem": 1 + x / 10,
            "util": 0.8 if trial.role else util(x, trial.seed),
        }
        sums = {"lr_sum": (trial.lr or 0) * done, "final_lr_sum": (trial.lr or 0) * trial.total}
        return {"metrics": metrics, **sums}

    search = {"lr": {"low": LOW, "high": HIGH}, "maximize": "mem", "keep": {"util": 0.95}} | search
    fields = {"metric": "mem", "floors": search["keep"], "total": 5}
    return invented(tmp_path, [cell({"method": "npo"}, {"search": search}, **fields)], script)


@pytest.mark.parametrize("pruning", ["forecast", "none"])
@pytest.mark.parametrize(("harsher", "winner"), [(0, 3.5), (0.005, 3)])
def test_the_winner_is_the_best_rate_that_keeps_the_floor_on_every_seed(
    tmp_path, pruning, harsher, winner
):
    folder = constrained(
        tmp_path, lambda x, seed: 0.8 - x / 90 - harsher * (seed == 2), pruning=pruning
    )
    assert doublings(Results(folder).cells[0].lr) == pytest.approx(winner, abs=0.01)
    note = parts_of(folder)["Table:winners"].note
    assert "chosen by the highest mem, keeping 95% of Original's util" in note


@pytest.mark.parametrize("seeds", [(0, 1, 2), (2,)])
def test_if_no_rate_keeps_the_floor_there_is_no_winner(tmp_path, seeds):
    folder = constrained(tmp_path, lambda x, seed: 0.8 - 0.1 * (seed in seeds), lr=[1e-5, 1e-4])
    (result,) = Results(folder).cells
    assert (result.winner, result.metrics, result.finished) == (None, {}, True)
    assert result.warnings == ["no rate met search.keep on every seed, so it has no winner"]


def test_a_metric_that_the_benchmark_lacks_is_named_before_any_trial(tmp_path):
    with pytest.raises(
        BadInput, match=r"search\.keep: unknown metric 'utill'; did you mean 'util'"
    ):
        constrained(tmp_path, None, keep={"utill": 0.9})
    assert not list(tmp_path.glob("trials/cell*"))


@pytest.mark.slow
def test_the_best_epoch_is_chosen_once_and_its_weights_are_the_ones_kept(tmp_path):
    """Ascent lowers the forget rows' probability with every epoch, so the first epoch has most."""
    words = ("cells.method=[grad_ascent]", "train.epochs=3", "seeds=[0,1]")
    key = "forget_Q_A_Prob"
    best = run_inline(
        small_sweep(*words, "search.epoch=best", f"search.maximize={key}"), tmp_path / "a"
    )
    (result,), (plain,) = (
        Results(best).cells,
        Results(run_inline(small_sweep(*words), tmp_path / "b")).cells,
    )
    assert (result.chosen_epoch, result.finished) == (1, True)
    assert [run.metrics for run in result.runs] == [run.steps[0].metrics for run in plain.runs]
    chosen = select_weights(best, None, None, None)
    assert (chosen.step.done, best.files.exists(chosen.weights)) == (1, True)
    assert [
        name for name in best.files.sizes("trials") if name.endswith("weights.safetensors")
    ] == [best.trial(run.trial.id).weights for run in result.runs]
    assert "epoch 1" in parts_of(best)["Table:winners"].rows[-1][0]


def test_with_validation_rows_nothing_is_chosen_on_the_test_rows(tmp_path):
    sweep = small_sweep(*SPLIT, "search.maximize=mem", "search.keep={util: 0.9}")
    (record,) = prepared(sweep, tmp_path / "a").manifest.cells
    assert (record.metric, record.floors) == ("validation_mem", {"validation_util": 0.9})
    assert record.compared_metric == "mem"
    with pytest.raises(BadInput, match="mia_loss is not measured on validation rows"):
        prepared(small_sweep(*SPLIT, "search.minimize=mia_loss"), tmp_path / "b")
