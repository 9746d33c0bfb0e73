import pytest

from search_spaces.errors import BadInput
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.report import write_report
from tests.support.sweeps import own_trials, prepared, run_inline, run_trials, small_sweep

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_finished_sweep_gains_the_metrics_that_a_fuller_sweep_has(tmp_path, precision):
    common = (f"train.precision={precision}", "train.epochs=1", "model.finetune.epochs=1")
    run_inline(small_sweep(*common), tmp_path / "cheap")
    task = "downstream.scores={benchmark: {max_new_tokens: 4, utility_rows: 3}}"
    folder, stages = prepared(small_sweep(*common, task), tmp_path / "cheap"), set()
    run_trials(folder, dies=lambda trial, _: stages.add(trial.stage))
    assert stages == {"downstream"}

    fuller = ("benchmark.max_new_tokens=4", "benchmark.utility_rows=3")
    full = run_inline(small_sweep(*common, *fuller), tmp_path / "full")
    [winner], results = own_trials(full).values(), Results(folder)
    gained = {run.trial.role: run.metrics for run in results.tasks.values()}
    assert "forget_Q_A_ROUGE" in gained[None]
    assert gained == Results(full).groups[0].references | {None: winner.metrics}
    if precision == "fp32":
        write_report(folder, results)
        assert "forget_Q_A_ROUGE" in folder.files.read("report/report.html").decode()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("retain_rows: 3", "change the training rows"),
        ("data: /elsewhere", "benchmark.data cannot change"),
        ("max_new_token: 3", "max_new_tokens"),
    ],
)
def test_settings_that_need_another_sweep_are_refused(tmp_path, change, message):
    with pytest.raises(BadInput, match=message):
        prepared(small_sweep(f"downstream.scores={{benchmark: {{{change}}}}}"), tmp_path)
