"""No tensor crosses devices by mistake, in any built-in method, optimizer or task."""

import numpy as np
import pytest
import torch

from search_spaces.schema.optimizers.registry import OPTIMIZERS
from tests.support import method_cases, task_cases
from tests.support.device_guard import DEVICE, DeviceGuard, DeviceMismatch
from tests.support.sweeps import own_trials, run_inline, small_sweep
from tests.support.tasks import write_harness_tasks
from tests.support.training import EPISODE, FORGET, language_model, method_on, through_a_file
from trainables.modeling.generation.static_loop import Pace
from trainables.modeling.loading.tiny import tiny_model
from trainables.task import TargetModel
from trainables.tasks.results import task_results
from trainables.training.scored_model import scored_predictor
from trainables.unlearning.tree_attention import TreeMask


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    """Where the code chooses by the device's type, it is to take a GPU's path, less the graphs."""
    monkeypatch.setattr(TreeMask, "wrap", lambda mask: mask)
    monkeypatch.setattr(Pace, "for_model", lambda _: Pace(read_every=8))


@pytest.fixture
def guard():
    with DeviceGuard() as guard:
        yield guard


def model_on_device():
    return language_model(tiny_model().to(DEVICE))


def train_resume_and_score(method, episode, optimizer="adamw", **train):
    """The checkpoint comes back on the host, as it does from a file."""
    state = None
    for _ in range(2):
        with method_on(model_on_device(), method, optimizer, epochs=2, **train) as built:
            built.begin(episode, state)
            settings = method_cases.arguments(method)
            if not state or built.count_units(built.context.train, episode, settings) > 1:
                built.advance()
            state = through_a_file(built.state())
            with scored_predictor(built) as predictor:
                predictor.score(FORGET[:2], [True, False])
                predictor.generate([row.question for row in FORGET[:2]], 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", method_cases.REGISTERED)
def test_a_method(name, guard):
    train_resume_and_score(method_cases.METHODS[name], method_cases.EPISODES.get(name, EPISODE))
    assert guard.operations > 100


@pytest.mark.slow
@pytest.mark.parametrize("schema", OPTIMIZERS, ids=lambda schema: schema().name)
def test_an_optimizer(schema, guard):
    often = {"precondition_frequency": 2, "curvature": "sampled"}
    settings = {key: value for key, value in often.items() if key in schema.model_fields}
    train_resume_and_score({"name": "grad_diff"}, EPISODE, {"name": schema().name} | settings)
    assert guard.operations > 100


@pytest.mark.slow
def test_an_adapter_with_checkpointing_and_micro_batches(guard):
    train = {"lora": {"rank": 2}, "gradient_checkpointing": True, "micro_batch_size": 2}
    train_resume_and_score({"name": "npo"}, EPISODE, **train)
    assert guard.operations > 100


@pytest.mark.slow
@pytest.mark.parametrize("name", task_cases.BUILT_IN)
def test_a_task(name, tmp_path, monkeypatch):
    entry = {"name": name} | task_cases.SMALL.get(name, {})
    if name == "lm_eval":
        write_harness_tasks(tmp_path, monkeypatch)
        entry["data"] = str(tmp_path)
    task, record, _ = task_cases.prepare(task_cases.BUILT_IN[name], entry)
    with DeviceGuard() as guard:
        references = {"original": model_on_device, "retrain": model_on_device}
        target = TargetModel(model_on_device, model_on_device, lr=1e-3, references=references)
        assert len(list(task_results(task, target))) == record.total
    assert guard.operations > 100


@pytest.mark.slow
def test_a_whole_sweep_under_bf16_that_is_interrupted(tmp_path, guard):
    """It adds the run folder: the models' files, the cache, checkpoints and stored weights."""
    words = ("train.precision=bf16", "train.checkpoint_minutes=0", "model.finetune.epochs=1")
    words += ("train.epochs=3",)
    sweep = small_sweep(*words, "model.retrain=tiny-random", "benchmark.generated_authors=2")
    run_inline(sweep, tmp_path, lambda trial, step: trial.runs_method and step.done == 2, DEVICE)
    trials = own_trials(run_inline(sweep, tmp_path, device=DEVICE)).values()
    assert [(trial.state, trial.attempts) for trial in trials] == [("completed", 2)]
    assert guard.operations > 100


MISTAKES = {
    "a sum": lambda there: there + torch.ones(2),
    "a view": lambda there: there[:1].detach() * torch.ones(1),
    "NumPy": lambda there: np.asarray(there.exp()),
    "a stack of numbers": lambda there: torch.stack([there.sum(), torch.zeros(())]),
    "a total on the host": lambda there: torch.zeros(()).add_(there.sum()),
    "an index into the host": lambda there: torch.ones(2)[there.long()],
    "a value by index": lambda there: there.__setitem__([0, 1], torch.ones(2)),
    "a generator": lambda there: there.normal_(generator=torch.Generator()),
    "a copy that was moved back": lambda there: there.cpu() - there,
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_guard_catches(mistake, guard):
    with pytest.raises(DeviceMismatch):
        MISTAKES[mistake](torch.ones(2, device=DEVICE))


def test_the_guard_allows_what_cuda_does(guard):
    there = torch.ones(2).to(DEVICE)
    there[:] = torch.ones(2)
    result = there[torch.tensor([0])] * torch.tensor(2.0) + torch.ones(1).to(there)
    assert there.to(DEVICE) is there and result.device == DEVICE and result.cpu().numpy() == 3


def test_the_guard_catches_a_mismatch_that_is_planted_in_a_loss(guard):
    with pytest.raises(DeviceMismatch, match="mul"):
        train_resume_and_score({"name": f"{__name__}:weighted_on_the_host"}, EPISODE)


def weighted_on_the_host(forget, retain):
    return forget.token_mean(forget.logprobs * torch.ones(len(forget.logprobs)))
