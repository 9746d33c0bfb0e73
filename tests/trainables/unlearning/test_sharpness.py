"""Sharpness-aware NPO, against its three gradients taken on separate copies of a model."""

import copy
from functools import cache

import pytest
import torch
from torch.nn.functional import cross_entropy

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from tests.support.float64 import WHOLE, logits_of, sgd_step, shaken
from trainables.errors import Diverged
from trainables.methods.factory import check_method
from trainables.unlearning.sharpness import moved_along


def token_nlls(module, row):
    return cross_entropy(*logits_of(module, row), reduction="none")


def npo_at(module):
    gaps = [(token_nlls(shaken(0), r).detach() - token_nlls(module, r)).sum() for r in WHOLE.forget]
    value = 0.7 * 2 / 0.3 * (1 + torch.stack(gaps).exp() ** 0.3).log().mean()
    return value.item(), torch.autograd.grad(value, list(module.parameters()))


@cache
def by_formula():
    module, moved = shaken(1), copy.deepcopy(shaken(1))
    low, uphill = npo_at(module)
    norm = sum(part.square().sum() for part in uphill).sqrt()
    for weight, part in zip(moved.parameters(), uphill, strict=True):
        weight.data += 0.05 * part / norm
    high, forget = npo_at(moved)
    nll = 3 * torch.cat([token_nlls(module, row) for row in WHOLE.retain]).mean()
    retain = torch.autograd.grad(nll, list(module.parameters()))
    logged = {"loss": high + nll.item(), "loss_forget": high, "sharpness": high - low}
    return logged, [one + other for one, other in zip(forget, retain, strict=True)]


@pytest.mark.slow
@pytest.mark.parametrize("train", [{}, {"micro_batch_size": 2, "gradient_checkpointing": True}])
def test_a_step_takes_the_forget_gradient_uphill_and_the_retain_gradient_in_place(train):
    settings = {"name": "npo_sam", "alpha": 3, "gamma": 0.7, "beta": 0.3, "rho": 0.05}
    logged, steps = sgd_step(settings, **train)
    values, gradients = by_formula()
    assert {name: logged[name] for name in values} == pytest.approx(values, rel=1e-10)
    torch.testing.assert_close(steps, gradients, rtol=1e-8, atol=1e-10)


def test_the_weights_come_back_bit_for_bit_even_after_an_error():
    weights = [torch.randn(50, 50), torch.randn(7)]
    before = copy.deepcopy(weights)
    with pytest.raises(MemoryError), moved_along(weights, [w.cos() for w in weights], 100):
        raise MemoryError
    torch.testing.assert_close(weights, before, rtol=0, atol=0)


def test_a_gradient_of_zero_moves_nothing_and_one_that_is_not_finite_diverges():
    with moved_along([weight := torch.ones(3)], [torch.zeros(3)], 1):
        assert weight.tolist() == [1, 1, 1]
    with pytest.raises(Diverged), moved_along([weight], [weight / 0], 1):
        pass


@pytest.mark.parametrize(("rounding", "share"), [(True, 1), (False, 0)])
def test_a_move_below_what_bfloat16_resolves_survives_by_random_rounding(rounding, share):
    generator = torch.Generator().manual_seed(0)
    weight, gradient = torch.randn(2, 500, 500, generator=generator)
    weight = (weight + weight.sign()).bfloat16().float()
    before, direction = weight.clone(), gradient / gradient.norm()
    with moved_along([weight], [gradient], 0.05, generator if rounding else None):
        distance = ((weight.bfloat16().float() - before) * direction).sum()
    assert distance / 0.05 == pytest.approx(share, abs=0.1)


def test_zero_3_is_refused_by_name():
    words = ["cells.method=npo_sam", "train.engine=deepspeed", "train.zero_stage=3"]
    with pytest.raises(BadInput, match=r"npo_sam .* train\.zero_stage to 0, 1 or 2"):
        check_method(load_sweep("smoke", words).cells[0].settings, [WHOLE])
