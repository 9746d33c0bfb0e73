"""Each rule against reference outputs, another library, or its formula written out in float64."""

from functools import partial

import pytest
import torch
from pytorch_optimizer import SOAP
from torch.testing import assert_close

from trainables.optim.kl_shampoo import KLShampoo
from trainables.optim.muon import Muon, newton_schulz
from trainables.optim.shampoo import Shampoo
from trainables.optim.soap import Soap
from trainables.optim.sophia import Sophia
from trainables.optim.spectral import Spectral

LR, DECAY = 0.01, 0.3
RATES = {"lr": LR, "weight_decay": DECAY}
KEPT = 1 - LR * DECAY


def stream(*shape, steps=25, dtype=torch.float64):
    return [[torch.randn(shape, dtype=dtype)] for _ in range(steps)]


def power(symmetric, exponent):
    values, vectors = torch.linalg.eigh(symmetric)
    return vectors @ torch.diag(values**exponent) @ vectors.T


def distance(ours, theirs):
    return float((ours - theirs).norm() / theirs.norm())


@pytest.mark.parametrize(
    ("optimizer", "first_row"),
    [(Soap, [0.055922, -0.015034, -0.024278]), (KLShampoo, [0.032754, -0.006148, -0.011022])],
)
def test_golden_values(train, optimizer, first_row):
    squares = torch.arange(1.0, 10).view(3, 3) ** 2
    gradients = [[torch.cos(call * squares)] for call in range(1, 16)]
    (weight,) = train(partial(optimizer, lr=0.01, weight_decay=0), gradients, start=0)
    assert_close(weight[0], torch.tensor(first_row), atol=1e-6, rtol=0)


@pytest.mark.parametrize("shape", [(8, 8), (20, 8), (8, 20), (20, 20), (8,)])
@pytest.mark.parametrize("shampoo_beta", [None, 0.8])
def test_soap_matches_pytorch_optimizer(train, shape, shampoo_beta):
    gradients = stream(*shape)
    shared = {**RATES, "betas": (0.9, 0.97), "shampoo_beta": shampoo_beta}
    ours = train(partial(Soap, max_precond_dim=8, **shared), gradients)
    theirs = train(partial(SOAP, max_precondition_dim=8, **shared), gradients)
    # The oracle's QR is float32 whatever the parameters are.
    assert_close(ours, theirs, atol=1e-6, rtol=0)


def test_soap_matches_pytorch_optimizer_after_a_zero_first_gradient(train):
    gradients = [[torch.zeros(6, 6, dtype=torch.float64)], *stream(6, 6)]
    ours, theirs = (train(partial(cls, **RATES), gradients) for cls in (Soap, SOAP))
    assert_close(ours, theirs, atol=1e-6, rtol=0)


def test_newton_schulz_golden_values():
    flattened = newton_schulz(torch.tensor([[[10.0, 0], [0, 1]]]), steps=5)
    assert_close(flattened[0], torch.diag(torch.tensor([0.7020, 0.7087])), atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(24, 8), (8, 24)])
@pytest.mark.parametrize(("scaling", "nesterov"), [("original", True), ("match_rms_adamw", False)])
def test_muon_matches_torch(train, shape, scaling, nesterov):
    gradients = stream(*shape, steps=10, dtype=torch.float32)
    shared = {"lr": 0.1, "weight_decay": 1.0, "nesterov": nesterov}
    (ours,) = train(partial(Muon, scaling=scaling, **shared), gradients, 0)
    (theirs,) = train(partial(torch.optim.Muon, adjust_lr_fn=scaling, **shared), gradients, 0)
    assert distance(ours, theirs) < 0.02  # The oracle iterates in bfloat16.


@pytest.mark.parametrize("scaling", ["original", "rms_to_rms"])
def test_muon_scales_a_transposed_matrix_by_its_outputs(train, scaling):
    gradients = stream(4, 16, steps=1)
    (unscaled,) = train(partial(Muon, lr=1), gradients, 0)
    (stored_in_by_out,) = train(
        lambda weights: Muon([{"params": weights, "transposed": True}], lr=1, scaling=scaling),
        gradients,
        0,
    )
    assert_close(stored_in_by_out, 2 * unscaled)


@pytest.mark.parametrize("size", [1.0, 1e-3], ids=["uncapped", "capped"])
@pytest.mark.parametrize("shape", [(12, 11), (5, 6)])
def test_kl_shampoo_follows_its_formulas(train, shape, size):
    # A null space of one dimension has only one basis.
    (m, n), beta = shape, 0.8
    gradients = [[size * g] for (g,) in stream(m, n)]
    (g,) = gradients[0]
    left, right = (1 - beta) * g @ g.T / n, (1 - beta) * g.T @ g / m
    ql, qr = (torch.linalg.eigh(factor)[1].flip(1) for factor in (left, right))
    el, er = g.new_full((m,), 0.1), g.new_full((n,), 0.1)
    weight, momentum = torch.full_like(g, 0.5), 0
    for t, (g,) in enumerate(gradients[1:], 1):
        momentum = 0.9 * momentum + 0.1 * g
        scaled = (ql.T @ momentum @ qr) / (torch.outer(el, er).sqrt() + 1e-8)
        weight = (weight - LR * ql @ scaled @ qr.T) * KEPT
        left = beta * left + (1 - beta) * g @ qr @ torch.diag(1 / er) @ qr.T @ g.T / n
        right = beta * right + (1 - beta) * g.T @ ql @ torch.diag(1 / el) @ ql.T @ g / m
        h2 = (ql.T @ g @ qr) ** 2
        el, er = (
            (beta * el + (1 - beta) * (h2 / er).mean(1)).clamp(min=max(10, m) ** -2),
            (beta * er + (1 - beta) * (h2.T / el).mean(1)).clamp(min=max(10, n) ** -2),
        )
        if t % 10 == 0:
            ql, qr = torch.linalg.qr(left @ ql).Q, torch.linalg.qr(right @ qr).Q
    ours = train(partial(KLShampoo, betas=(0.9, beta), **RATES), gradients)
    assert_close(ours, [weight], atol=1e-11, rtol=0)


@pytest.mark.parametrize("period", [1, 4])
def test_shampoo_follows_its_formulas(train, period):
    gradients = stream(7, 4)
    weight, momentum, factors = 0.5, 0, [0, 0]
    for t, (g,) in enumerate(gradients, 1):
        momentum = 0.9 * momentum + 0.1 * g
        factors = [0.8 * old + 0.2 * x @ x.T for old, x in zip(factors, (g, g.T), strict=True)]
        if t < period or t % period == 0:
            damped = (f + 1e-6 * f.svd().S[0] * torch.eye(len(f)).double() for f in factors)
            left, right = (power(f / (1 - 0.8**t), -0.25) for f in damped)
        weight = weight * KEPT - LR * left @ momentum @ right / (1 - 0.9**t)
    build = partial(Shampoo, betas=(0.9, 0.8), precondition_frequency=period, **RATES)
    assert_close(train(build, gradients), [weight], atol=1e-11, rtol=0)


@pytest.mark.parametrize("p", [0, 0.25, 1])
def test_spectral_follows_its_formula(train, p):
    gradients = stream(7, 4)
    weight, momentum = 0.5, 0
    for (g,) in gradients:
        momentum = 0.95 * momentum + 0.05 * g
        update = momentum @ power(momentum.T @ momentum, (p - 1) / 2)
        weight = weight * KEPT - LR * update / update.square().mean().sqrt()
    assert_close(train(partial(Spectral, p=p, **RATES), gradients), [weight], atol=1e-11, rtol=0)


def test_spectral_does_not_flatten_rounding_noise(train):
    gradient = torch.outer(torch.randn(9), torch.randn(6))
    (weight,) = train(partial(Spectral, lr=1), [[gradient]], 0)
    assert_close(weight, -gradient / gradient.square().mean().sqrt())


def test_sophia_follows_its_formulas(train):
    gradients = [[0.003 * g] for (g,) in stream(200)]
    weight, momentum, h = 0.5, 0, 0
    for (g,) in gradients:
        momentum, h = 0.9 * momentum + 0.1 * g, 0.95 * h + 0.05 * g**2
        ratio = momentum / (0.04 * 5120 * h + 1e-5)
        weight = weight * KEPT - LR * ratio.clamp(-1, 1)
    assert 0 < (ratio.abs() > 1).sum() < 200
    assert_close(train(partial(Sophia, **RATES), gradients), [weight], atol=1e-11, rtol=0)


def test_sophia_samples_every_tenth_step_across_a_resume():
    weight, elsewhere = torch.zeros(50, dtype=torch.float64), torch.zeros(3)
    build = partial(Sophia, [weight], curvature="sampled", **RATES)
    optimizer, expected, momentum, h, asked = build(), 0, 0, 0, []
    for step, (g,) in enumerate(stream(50)):
        if step == 13:
            saved, optimizer = optimizer.state_dict(), build()
            optimizer.load_state_dict(saved)
        if optimizer.wants_curvature():
            asked.append(step)
            sampled = torch.randn_like(g)
            optimizer.update_curvature({weight: sampled, elsewhere: torch.ones(3)}, tokens=300)
            h = 0.95 * h + 0.05 * sampled**2
        weight.grad = g
        optimizer.step()
        momentum = 0.9 * momentum + 0.1 * g
        expected = expected * KEPT - LR * (momentum / (0.04 * 300 * h + 1e-5)).clamp(-1, 1)
    assert asked == [0, 10, 20]
    assert elsewhere not in optimizer.state
    assert_close(weight, expected, atol=1e-11, rtol=0)


def test_sophia_keeps_time_on_a_rank_without_parameters():
    optimizer = Sophia([{"params": []}], curvature="sampled")
    with pytest.raises(RuntimeError, match="update_curvature"):
        optimizer.step()
    optimizer.update_curvature({}, tokens=1)
    optimizer.step()
    assert not optimizer.wants_curvature()


@pytest.mark.parametrize("transposed_in_memory", [False, True])
def test_the_fallback_is_adamw(train, transposed_in_memory):
    gradients = [[g.T if transposed_in_memory else g] for (g,) in stream(5, 4)]
    ours = train(lambda weights: Soap([{"params": weights, "adamw": True}], **RATES), gradients)
    assert_close(ours, train(partial(torch.optim.AdamW, betas=(0.95, 0.95), **RATES), gradients))


@pytest.mark.parametrize("optimizer", [Soap, KLShampoo])
@pytest.mark.parametrize("rank", [1, 8], ids=["short_at_refresh", "short_at_start"])
def test_noise_does_not_choose_the_null_space_basis(train, optimizer, rank):
    gradients = [[g @ torch.randn(rank, 8, dtype=g.dtype)] for (g,) in stream(24, rank)]
    noisy = [[g * (1 + 1e-15 * torch.randn_like(g))] for (g,) in gradients]
    (clean,), (disturbed,) = (train(optimizer, inputs, 0) for inputs in (gradients, noisy))
    assert distance(disturbed, clean) < 1e-7
