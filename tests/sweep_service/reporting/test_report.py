import shutil
from dataclasses import replace

import numpy as np
import pytest

from sweep_service.reporting.report import write_report
from sweep_service.reporting.results import Results
from sweep_service.reporting.tables import Table, rate, winners_table
from tests.support.sweeps import own_trials, run_inline, small_sweep
from trainables.store.folder import RunFolder
from trainables.store.records import Outcome


def test_a_row_is_the_best_final_score_then_its_mean_over_seeds(finished, tmp_path):
    folder = RunFolder(str(shutil.copytree(finished.files.url, tmp_path / "copy")))
    document = write_report(folder, Results(folder))
    assert (document["state"], len(document["cells"])) == ("completed", 2)
    for cell, entry in zip(folder.manifest.cells, document["cells"], strict=True):
        own = [each for each in own_trials(folder).values() if each.trial.cell == cell.id]
        finals = {(e.trial.lr, e.trial.seed): e.steps[-1].metrics["agg"] for e in own}
        best = max(finals[lr, 0] for lr, _ in finals)
        assert finals[entry["lr"], 0] == best
        seeds = [finals[entry["lr"], seed] for seed in (0, 1)]
        expected = {"mean": np.mean(seeds), "std": np.std(seeds, ddof=1)}
        assert entry["metrics"]["agg"] == pytest.approx(expected)
        assert entry["reduced"]
    page = folder.files.read("report/report.md").decode()
    assert all(text in page for text in ("| Original |", "| Retrain |", "Agg\\*", "Reduced scores"))
    assert folder.files.read("report/learning_rates.png").startswith(b"\x89PNG")


def test_a_diverged_seed_is_left_out_and_said_to_be(finished):
    histories = finished.histories()
    repeat = next(each for each in histories.values() if each.trial.stage == "confirm")
    histories[repeat.trial.id] = replace(repeat, outcome=Outcome(state="diverged"))
    (result,) = (r for r in Results(finished, histories).cells if r.cell.id == repeat.trial.cell)
    assert result.metrics["agg"].std is None
    assert "seed 1 diverged and is left out of the mean" in result.warnings


def test_a_tie_is_said_to_be_one(finished):
    histories, result = finished.histories(), Results(finished).cells[0]
    best = result.winner.search
    other = next(each for each in result.standings.searches if each is not best)
    tied = best.steps[-1].model_copy(update={"metrics": {"agg": best.metrics["agg"] - 1e-12}})
    histories[other.trial.id] = replace(other, steps=(tied,))
    assert "the winning rate is arbitrary" in Results(finished, histories).warnings[0]


def test_scores_of_different_kinds_never_share_a_table(tmp_path):
    sweep = small_sweep("cells.model.template.system_prompt=[null,Hello]", "train.epochs=1")
    groups = Results(run_inline(sweep, tmp_path)).groups
    assert [len(winners_table(group).rows) for group in groups] == [3, 3]
    assert groups[0].references != groups[1].references


def test_a_row_names_the_other_settings_that_were_searched(tmp_path):
    sweep = small_sweep("search.sampler=optuna", "search.space.method.beta=[0.7]", "train.epochs=1")
    (group,) = Results(run_inline(sweep, tmp_path)).groups
    assert winners_table(group).rows[-1][0] == "npo × adamw, method.beta=0.7"


def test_an_unfinished_sweep_says_so(tmp_path):
    folder = run_inline(small_sweep(), tmp_path, dies=lambda trial, step: True)
    document = write_report(folder, Results(folder))
    assert (document["state"], document["cells"][0]["lr"]) == ("unfinished", None)
    assert "not finished" in document["warnings"][0]


def test_names_stay_text_in_markdown():
    markdown = Table(["Cell"], [["<b>a|b</b>\n*c*"]]).as_markdown()
    assert markdown.splitlines()[2] == r"| \<b\>a\|b\</b\> \*c\* |"


def test_rates_are_printed_in_full():
    assert [rate(lr) for lr in (1e-5, 3.2e-4, 1.234e-3, 10.0)] == [
        "1e-5",
        "3.2e-4",
        "1.234e-3",
        "1e1",
    ]
