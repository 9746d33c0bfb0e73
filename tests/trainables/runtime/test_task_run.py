import shutil

import pytest

from sweep_service.reporting.analysis.results import Results
from tests.support.sweeps import run_inline, small_sweep

TASK = "downstream=[{relearning: {share: 0.5, lr: 0.01, epochs: 2, seeds: 1}}]"


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["train.lora={}", "train.weights=mlp"])
def test_a_task_starts_from_the_weights_that_its_subject_was_scored_on(tmp_path, weights):
    learn = ("model.finetune.epochs=12", "model.finetune.lr=0.01", "benchmark.retain_rows=1")
    forget = ("cells.method=grad_ascent", "search.lr=0.1")
    folder = run_inline(small_sweep(TASK, weights, *learn, *forget), tmp_path)
    found = []
    for task in Results(folder).tasks.values():
        rows = folder.trial(task.trial.id).examples(task.steps[0])
        scored = folder.trial(task.trial.subject).examples()
        found.append([row["exact_memorization"] for row in sorted(rows, key=lambda r: r["row"])])
        assert found[-1] == [
            row["exact_memorization"] for row in scored if row["split"] == "forget10_perturbed"
        ]
    assert len(set(map(tuple, found))) == 3


@pytest.mark.slow
def test_a_killed_task_goes_on_from_its_stored_results(finished, tmp_path):
    words = ("cells.method=[grad_diff,npo]", "seeds=[0,1]", "search.trials=3", TASK)
    sweep = small_sweep(*words)
    calm, killed = (shutil.copytree(finished.files.url, tmp_path / each) for each in "ab")
    run_inline(sweep, killed, dies=lambda trial, step: step.done == 2)
    reported = []
    resumed = Results(run_inline(sweep, killed, lambda _, step: reported.append(step.done)))
    assert reported == [3, *[1, 2, 3] * 3]
    for name, task in Results(run_inline(sweep, calm)).tasks.items():
        assert [s.metrics for s in resumed.tasks[name].steps] == [s.metrics for s in task.steps]
