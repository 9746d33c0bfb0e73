"""What every built-in optimizer promises."""

import copy
import inspect
import json
import pkgutil

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

from search_spaces.schema.optimizers.registry import OPTIMIZERS
from trainables.optim.matrix import MatrixOptimizer
from trainables.optim.soap import Soap

SHAPES = [(6, 4), (6, 4), (6, 4), (4, 6), (2, 6, 4), (3, 2, 2, 2), (5,)]


@pytest.fixture(params=OPTIMIZERS, ids=lambda cls: cls().name)
def settings(request):
    return request.param()


@pytest.fixture
def build(settings):
    def built(params, lr=0.01, weight_decay=0.1):
        cls = pkgutil.resolve_name(settings.import_path)
        return cls(params, lr=lr, weight_decay=weight_decay, **settings.keywords(hidden_size=6))

    return built


def stream(steps=13, dtype=torch.float32):
    return [[torch.randn(shape, dtype=dtype) for shape in SHAPES] for _ in range(steps)]


def feed(optimizer, weights, gradients):
    for step in gradients:
        for weight, gradient in zip(weights, step, strict=True):
            weight.grad = gradient
        optimizer.step()


def zeros():
    return [torch.zeros(shape) for shape in SHAPES]


def test_descends(build):
    weights, targets = zeros(), [0.1 * torch.randn(shape) for shape in SHAPES]
    optimizer = build(weights)
    for _ in range(40):
        feed(optimizer, weights, [[0.3 * (w - t) for w, t in zip(weights, targets, strict=True)]])
    for weight, target in zip(weights, targets, strict=True):
        assert (weight - target).norm() < 0.7 * target.norm()


@pytest.mark.parametrize("stop", [1, 7, 11])
def test_resumes_exactly_from_safetensors_and_json(build, stop):
    gradients, weights, tensors = stream(), zeros(), {}
    optimizer = build(weights)
    feed(optimizer, weights, gradients[:stop])

    def set_aside(tensor):
        assert tensor.dtype == torch.float32
        key = f"tensor {len(tensors)}"
        tensors[key] = tensor
        return key

    saved = json.loads(json.dumps(tree_map_only(torch.Tensor, set_aside, optimizer.state_dict())))
    loaded = safetensors.torch.load(safetensors.torch.save(tensors))
    saved = tree_map_only(str, lambda key: loaded[key].clone() if key in loaded else key, saved)
    saved["state"] = {int(index): state for index, state in saved["state"].items()}
    resumed = copy.deepcopy(weights)
    successor = build(resumed)
    successor.load_state_dict(saved)

    feed(optimizer, weights, gradients[stop:])
    feed(successor, resumed, gradients[stop:])
    assert_close(resumed, weights, atol=0, rtol=0)


def test_reads_each_groups_rate_at_every_step(build):
    gradients, moves = stream(4), []
    for rate in (0.01, 0.03):
        weights = zeros()
        optimizer = build([{"params": weights}], lr=0.0, weight_decay=0.0)
        feed(optimizer, weights, gradients[:3])
        optimizer.param_groups[0]["lr"] = rate
        feed(optimizer, weights, gradients[3:])
        moves.append(torch.cat([weight.flatten() for weight in weights]))
    assert moves[0].all()
    assert_close(moves[1], 3 * moves[0], atol=1e-8, rtol=1e-5)


def test_a_parameter_moves_the_same_alone(build, train):
    gradients = stream()
    alone = [train(build, [[step[i]] for step in gradients])[0] for i in range(len(SHAPES))]
    assert_close(train(build, gradients), alone, atol=0, rtol=0)


@pytest.mark.parametrize("floats", [200, 10**6], ids=["pairs", "all"])
def test_batches_as_on_a_gpu_change_only_rounding(build, train, monkeypatch, floats):
    gradients = stream(dtype=torch.float64)
    for step in gradients:  # Zero, deficient and full ranks share a batch.
        step[0].zero_()
        step[1][:, 2:] = 0
    alone = train(build, gradients)
    monkeypatch.setitem(MatrixOptimizer.batch_floats, "cpu", floats)
    assert_close(train(build, gradients), alone, atol=1e-7, rtol=0)


def test_stacked_experts_move_as_separate_matrices(build, train):
    gradients = [torch.randn(3, 6, 4, dtype=torch.float64) for _ in range(12)]
    (stacked,) = train(build, [[gradient] for gradient in gradients])
    assert_close(list(stacked), train(build, [list(gradient) for gradient in gradients]))


def test_zero_gradients_move_nothing_and_spoil_nothing(build):
    weights = zeros()
    optimizer = build(weights)
    feed(optimizer, weights, [zeros()] * 12)
    assert not any(weight.any() for weight in weights)
    feed(optimizer, weights, stream())
    assert all(0 < weight.abs().max() < 1 for weight in weights)


def test_skips_empty_groups_and_missing_gradients(build, train):
    gradients, idle, weights = stream(3), torch.ones(6, 4), zeros()
    optimizer = build([{"params": []}, {"params": [idle, *weights]}])
    feed(optimizer, weights, gradients)
    assert idle.eq(1).all()
    assert_close(weights, train(build, gradients, 0), atol=0, rtol=0)


def test_ignores_autocast(build, train):
    gradients = stream(3)
    with torch.autocast("cpu", torch.bfloat16):
        under_autocast = train(build, gradients)
    assert_close(under_autocast, train(build, gradients), atol=0, rtol=0)


def test_leaves_gradients_as_they_were(build):
    gradients, weights = stream(), zeros()
    before = copy.deepcopy(gradients)
    feed(build(weights), weights, gradients)
    assert_close(gradients, before, atol=0, rtol=0)


def test_is_entrywise_only_if_flattening_changes_nothing(settings, build, train):
    gradients = [torch.randn(6, 4) for _ in range(3)]
    (shaped,) = train(build, [[gradient] for gradient in gradients])
    (flat,) = train(build, [[gradient.flatten()] for gradient in gradients])
    assert torch.allclose(shaped.flatten(), flat) == settings.is_entrywise


def test_a_notebook_gets_the_defaults_of_a_sweep(settings):
    declared = inspect.signature(pkgutil.resolve_name(settings.import_path)).parameters
    for name, value in settings.keywords(hidden_size=10000).items():
        assert name == "fused" or declared[name].default == value


def test_refuses_a_negative_rate(build):
    with pytest.raises(ValueError, match=r"-0\.1"):
        build(zeros(), lr=-0.1)


def test_refuses_half_precision_weights(train):
    with pytest.raises(TypeError, match="float32"):
        train(Soap, [[torch.ones(2, 2, dtype=torch.bfloat16)]])
