"""A finished search that is given more to do."""

import shutil
from pathlib import Path

import pytest

from search_spaces.errors import BadInput
from sweep_service.reporting.analysis.results import Results
from sweep_service.run.resume import resume_request
from sweep_service.scheduling.retention import removable_files
from tests.support.sweeps import own_trials, prepared, run_inline, small_sweep
from trainables.store.folder import RunFolder

pytestmark = pytest.mark.slow

MODELS = ("model.original=tiny-random", "model.retrain=tiny-random", "train.epochs=1")
LIST, OPTUNA = ("search.lr=[1e-4, 1e-3]",), ("search.sampler=optuna", "search.trials=2")
RANGE = ("search.lr={low: 2e-4, high: 8e-4}", "search.trials=3", "search.extend=0")


def resumed(path, *words):
    """The folder, and the trials that trained."""
    trained = {}
    sweep = resume_request(str(path), words, None).sweep
    return run_inline(sweep, path, lambda trial, _: trained.update({trial.id: trial})), trained


@pytest.mark.parametrize(
    ("first", "more", "rate"),
    [
        (LIST, ["search.lr=[1e-4, 3e-4, 1e-3]"], 3e-4),
        (RANGE, ["search.lr.high=3.2e-3", "search.trials=5"], 3.2e-3),
        (RANGE, ["search.lr=[5e-3]"], 5e-3),
        (OPTUNA, ["search.trials=4"], None),
    ],
)
def test_it_runs_the_new_rates_and_none_again(tmp_path, first, more, rate):
    before = own_trials(run_inline(small_sweep(*MODELS, *first), tmp_path))
    folder, trained = resumed(tmp_path, *more)
    rates = [run.trial.lr for run in own_trials(folder).values() if run.trial.stage == "search"]
    assert trained and not trained.keys() & before.keys()
    assert len(set(rates)) == len(rates)
    assert rate in rates if rate else len(rates) == 4
    assert (Results(folder).outcome, resumed(tmp_path)[1]) == ("completed", {})


def test_another_objective_ranks_the_same_trials_and_trains_only_the_new_winners_weights(tmp_path):
    key = "forget_Q_A_Prob"
    first = Results(run_inline(small_sweep(*MODELS, *LIST, f"search.minimize={key}"), tmp_path))
    folder, trained = resumed(tmp_path, "search.minimize=null", f"search.maximize={key}")
    (result,) = Results(folder).cells
    assert (first.cells[0].lr, result.lr) == (1e-3, 1e-4)
    assert [(trial.stage, trial.lr, trial.seed) for trial in trained.values()] == [
        ("confirm", 1e-4, 0)
    ]
    assert result.runs[0].metrics == result.winner.search.metrics
    assert folder.files.exists(folder.trial(result.runs[0].trial.id).weights)

    # No rate keeps this, and the weights of both winners stay.
    folder, _ = resumed(tmp_path, f"search.keep={{{key}: 1.0}}")
    assert Results(folder).cells[0].winner is None
    for run in (first.cells[0].runs[0], result.runs[0]):
        assert folder.files.exists(folder.trial(run.trial.id).weights)
    assert not [name for name in removable_files(folder, folder.histories()) if "weights" in name]

    manifest = (tmp_path / "manifest.json").read_bytes()
    with pytest.raises(BadInput, match="unknown metric 'memm'"):
        resumed(tmp_path, "search.maximize=memm")
    assert (tmp_path / "manifest.json").read_bytes() == manifest


@pytest.mark.parametrize(
    ("first", "less", "named"),
    [
        (LIST, "search.lr=[1e-4]", "search.lr"),
        (LIST, "search.lr={low: 2e-4, high: 1e-2}", "search.lr"),
        (RANGE, "search.lr.low=3e-4", "search.lr"),
        (RANGE, "search.trials=2", "search.trials"),
        (OPTUNA, "search.sampler=grid", "search.sampler"),
    ],
)
def test_a_search_cannot_shrink(tmp_path, first, less, named):
    prepared(small_sweep(*MODELS, *first), tmp_path)
    with pytest.raises(BadInput, match=f"there {named} is .*can grow, but not shrink"):
        resumed(tmp_path, less)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("words", "kept"), [((), True), (("search.sampler=peak", "search.race=true"), False)]
)
def test_a_folder_of_an_earlier_release_keeps_its_search_unless_asked(
    tmp_path, version, words, kept
):
    run = shutil.copytree(
        Path(__file__).parents[2] / f"formats/version-{version}", tmp_path / "run"
    )
    optimizers = {cell.settings.optimizer.name for cell in RunFolder(str(run)).manifest.cells}
    words += (f"cells.optimizer={sorted(optimizers | {'muon'})}",)
    prepared(resume_request(str(run), words, None).sweep, run)
    for cell in RunFolder(str(run)).manifest.cells:
        search = cell.settings.search
        assert (search.sampler, search.race) == (("grid", False) if kept else ("peak", True))


def test_floors_wait_for_originals_scores_if_those_were_lost(tmp_path):
    sweep = small_sweep(*MODELS, *LIST, "search.keep={retain_Q_A_Prob: 0.1}")
    (before,) = Results(run_inline(sweep, tmp_path)).cells
    shutil.rmtree(tmp_path / "trials" / before.cell.references["original"].scored_by)
    folder, trained = resumed(tmp_path)
    assert [trial.role for trial in trained.values()] == ["original"]
    assert Results(folder).cells[0].metrics == before.metrics != {}
