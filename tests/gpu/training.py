"""Checks of the losses, the optimizers, the DeepSpeed engine and resuming."""

import re
import shutil

import numpy as np
import torch
from safetensors.torch import load_file

from search_spaces.schema.methods.registry import METHODS
from search_spaces.schema.optimizers.registry import OPTIMIZERS
from tests.gpu.comparison import Comparison, norm, relative_error
from tests.speed import plain
from tests.support.sweeps import own_trials, run_inline
from tests.support.training import method_on
from trainables.interfaces import Episode

# A square matrix, a narrow one, a large one and a vector. All the weights would take some
# optimizers minutes a step. The gradient still passes through the whole model.
_SOME_WEIGHTS = r"layers\.0\..*(q_proj|k_proj|down_proj|input_layernorm)"
_STEPS, _RATE = 3, 1e-5
_TIMES_PLAIN_ERROR = 4


class KeepGradient(torch.optim.Optimizer):
    """Its step puts each parameter's gradient in the place of its values."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    def step(self):
        for parameter in (p for group in self.param_groups for p in group["params"]):
            parameter.detach().copy_(parameter.grad)


def check_losses(setting):
    """The relative error of one step's whole gradient."""
    exact, rounded = (_plain_gradient(setting, bf16) for bf16 in (False, True))
    limit = _TIMES_PLAIN_ERROR * relative_error(rounded, exact)
    del rounded
    error = relative_error(_gradient(setting, "grad_diff", False), exact)
    yield Comparison("loss grad_diff, float32 against plain code", error, 1e-3)
    for name in (n for n, schema in _by_name(METHODS).items() if ".losses." in schema.__module__):
        exact = _gradient(setting, name, False)
        error = relative_error(_gradient(setting, name, True), exact)
        yield Comparison(f"loss {name}, bfloat16", error, limit)


def check_optimizers(setting):
    """Three steps go as far under bfloat16, and to first order lower the float32 loss as much.

    The updates themselves are not compared, since these optimizers scale up the entries or
    directions in which the gradient is mere rounding.
    """
    gradient = _plain_gradient(setting, False, _STEPS)
    for name in _by_name(OPTIMIZERS):
        exact, rounded = (_update(setting, name, bf16) for bf16 in (False, True))
        yield Comparison(f"optimizer {name}, bfloat16", _difference(rounded, exact, gradient), 0.1)


def check_deepspeed(setting):
    """As for the optimizers, against the torch engine. Both are under bfloat16."""
    layouts = [{"zero_stage": stage} for stage in range(4)] + [{"zero_stage": 3, "offload": True}]
    gradient = _plain_gradient(setting, False, _STEPS)
    for name in ("adamw", "soap"):
        expected = _update(setting, name, True)
        for layout in layouts:
            actual = _update(setting, name, True, engine="deepspeed", **layout)
            words = ", ".join(f"{key} {value}" for key, value in layout.items())
            yield Comparison(
                f"DeepSpeed, {name}, {words}", _difference(actual, expected, gradient), 0.02
            )


def check_resuming(setting):
    """A sweep's folder is copied after two of four epochs. Resumed, the copy gets the same weights.

    The error is relative to how far the weights moved. It is 0 on CPU; a GPU adds in any order.
    """
    rows = setting.write_rows("few rows", lambda _: 2 * setting.size.batch)
    words = (f"benchmark.data={rows}", "benchmark.max_new_tokens=0", "benchmark.utility_rows=2")
    words += ("train.epochs=4", "train.checkpoint_minutes=0", f"train.weights='{_SOME_WEIGHTS}'")
    for name in ("adamw", "soap"):
        # Under bf16 the stored weights are rounded, which would hide a small difference.
        sweep = setting.sweep(*words, f"cells.optimizer={name}", "train.precision=fp32")
        yield Comparison(f"resuming, {name}", _resuming_error(setting, sweep), 0.01)


def _resuming_error(setting, sweep):
    whole, copy, resumed_epochs = setting.scratch / "whole", setting.scratch / "copy", []

    def copy_folder(trial, step):
        if trial.runs_method and step.done == 3:  # The last checkpoint is the second epoch's.
            shutil.copytree(whole, copy)

    def note_epoch(trial, step):
        resumed_epochs.append(step.done)

    def final_weights(path, after_step):
        folder = run_inline(sweep, path, after_step, setting.device.type)
        (trial,) = own_trials(folder)
        weights = load_file(folder.files.full_path(folder.trial(trial).weights))
        return {name: weight - initial[name] for name, weight in weights.items()}

    initial = load_file(setting.scratch / "model/model.safetensors")
    try:
        expected, actual = final_weights(whole, copy_folder), final_weights(copy, note_epoch)
    finally:
        for path in (whole, copy):
            shutil.rmtree(path, ignore_errors=True)
    assert resumed_epochs == [3, 4], f"the resumed sweep ran the epochs {resumed_epochs}"
    return relative_error(actual, expected)


def _update(setting, optimizer, bf16, **train):
    """How an epoch of GradDiff changes the weights."""
    model, types = setting.load(bf16), set()
    train |= {"weights": _SOME_WEIGHTS, "batch_size": setting.size.batch, "weight_decay": 0}
    train |= {"warmup_epochs": 0, "schedule": "constant"}
    named = model.module.named_parameters()
    initial = {name: p.detach().clone() for name, p in named if re.search(_SOME_WEIGHTS, name)}
    with method_on(model, "grad_diff", optimizer, _RATE, **train) as method:
        method.begin(setting.episode(_STEPS))
        model.blocks[0].mlp.register_forward_hook(lambda _, __, output: types.add(output.dtype))
        method.advance()
        update = {n: w.to(model.device) - initial[n] for n, w in method.state().weights.items()}
    assert types == {torch.bfloat16 if bf16 else torch.float32}, f"it computed in {types}"
    return update


def _difference(actual, expected, gradient):
    """The larger relative error of two: the update's length, and its slope along `gradient`."""

    def fall(update):
        return -sum((part.double() * gradient[name]).sum().item() for name, part in update.items())

    assert fall(expected) > 0, "the steps do not lower the loss"
    ratios = [norm(actual.values()) / norm(expected.values()), fall(actual) / fall(expected)]
    return np.abs(np.subtract(ratios, 1)).max()


def _gradient(setting, name, bf16):
    model, episode, method = setting.load(bf16), setting.episode(), {"name": name}
    if "block" in _by_name(METHODS)[name].model_fields:
        method["block"] = len(model.blocks) // 2 - 1
    episode = Episode(episode.forget, episode.forget, episode.retain)
    train = {"batch_size": setting.size.batch, "max_grad_norm": None, "weight_decay": 0}
    with method_on(model, method, f"{__name__}:KeepGradient", **train) as built:
        built.begin(episode)
        built.advance()
        return {key: value.to(model.device) for key, value in built.state().weights.items()}


def _plain_gradient(setting, bf16, steps=1):
    """Summed over the batches of so many steps."""
    model, episode, batch = setting.load(False), setting.episode(steps), setting.size.batch
    for start in range(0, steps * batch, batch):
        sides = (rows[start : start + batch] for rows in (episode.forget, episode.retain))
        encoded = (list(map(model.chat.encode, rows)) for rows in sides)
        with torch.autocast(setting.device.type, torch.bfloat16, bf16):
            loss = plain.loss("grad_diff", model.module, None, *encoded)
        loss.backward()
    return {name: parameter.grad for name, parameter in model.module.named_parameters()}


def _by_name(registry):
    return {schema.model_fields["name"].default: schema for schema in registry}
