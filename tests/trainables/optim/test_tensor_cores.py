"""Where TF32 is allowed, and what its rounding does there."""

import pytest
import torch
from pydantic import TypeAdapter

from search_spaces.schema.sweep import AnyOptimizer
from tests.support.tf32 import EmulatedTf32, block_gradients, round_to_tf32, update_errors
from tests.support.training import EPISODE, language_model
from trainables.interfaces import Episode
from trainables.modeling.loading.tiny import tiny_model
from trainables.optim.kl_shampoo import KLShampoo
from trainables.optim.routing import recipe
from trainables.optim.soap import Soap
from trainables.optim.tensor_cores import tensor_cores


def test_the_emulation_keeps_as_many_bits_as_float16():
    values = 1 + torch.rand(1000)
    assert (round_to_tf32(values) == values.half().float()).float().mean() > 0.99  # But for ties.


@pytest.fixture(scope="module")
def gradients():
    generator = torch.Generator().manual_seed(0)
    sides = (EPISODE.forget, EPISODE.retain)
    drawn = ([rows[i] for i in torch.randint(5, (24,), generator=generator)] for rows in sides)
    return block_gradients(
        language_model(), Episode(forget=next(drawn), retain=next(drawn)), 1, rows=2, steps=12
    )


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", [Soap, KLShampoo])
def test_tf32_moves_the_update_less_than_bfloat16_gradients_do(gradients, optimizer):
    errors = update_errors(optimizer, gradients, precondition_frequency=5)
    assert 0 < errors["tf32"] < errors["bfloat16 gradients"]
    if optimizer is Soap:  # Its bases need float32.
        assert errors["tf32 everywhere"] > 3 * errors["tf32"]


@pytest.mark.parametrize("name", ["soap", "kl_shampoo", "shampoo", "spectral", "muon"])
@pytest.mark.parametrize("bf16", [False, True])
def test_only_products_with_bfloat16_gradients_are_rounded(name, bf16):
    module = tiny_model().requires_grad_(False)
    weight = module.model.layers[0].self_attn.q_proj.weight.requires_grad_()
    settings = TypeAdapter(AnyOptimizer).validate_python(name)
    optimizer, counts = recipe(module, settings, 1e-3, 0.0, bf16).build(), []
    for _ in range(11):
        weight.grad = torch.randn_like(weight)
        with EmulatedTf32() as emulation:
            optimizer.step()
            weight @ weight
        counts.append(emulation.rounded)
    # Two factors and two rotations of both sides; KL-Shampoo also whitens and observes each side.
    products = {"soap": 6, "kl_shampoo": 10}.get(name, 0) * bf16
    assert counts[1:] == [products] * 10  # The last of these refreshes the bases, in float32.


def test_an_error_leaves_the_precision_as_it_was():
    before = torch.backends.cuda.matmul.fp32_precision
    with pytest.raises(ZeroDivisionError), tensor_cores({"tf32": True}):
        raise ZeroDivisionError
    assert torch.backends.cuda.matmul.fp32_precision == before != "tf32"
