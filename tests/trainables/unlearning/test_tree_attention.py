"""Attention in blocks against torch's own under the whole mask."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close
from transformers import AutoConfig, AutoModelForCausalLM

from tests.support.architectures import ARCHITECTURES, build
from tests.support.training import language_model
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.packing import pack_trees
from trainables.unlearning import tree_attention
from trainables.unlearning.passes import lazy_batch
from trainables.unlearning.tree_attention import TreeMask


def branching(count):
    """Sequences with a common prefix, in families that share some more."""
    generator = torch.Generator().manual_seed(0)
    own = (torch.randint(200, (5 + i % 11,), generator=generator).tolist() for i in range(count))
    return [(1, 2, 3, *[4 + i % 7] * 4, *ids) for i, ids in enumerate(own)]


@pytest.mark.parametrize("width", [300, 1000])
def test_values_and_gradients_are_those_of_the_whole_mask(width):
    mask = pack_trees(branching(53), width, torch.float64).inputs["attention_mask"]
    wrapped, shape = TreeMask.wrap(mask), (len(mask), 2, mask.shape[-1])
    assert wrapped.keys.shape[-1] < mask.shape[-1] / 3
    inputs = [torch.randn(*shape, n, dtype=torch.float64, requires_grad=True) for n in (8, 8, 4)]

    def attend(mask):
        result = scaled_dot_product_attention(*inputs, attn_mask=mask, scale=0.7)
        return result, *torch.autograd.grad(result.sin().sum(), inputs)

    assert_close(attend(wrapped), attend(mask))


def test_one_long_sequence_keeps_its_mask():
    mask = pack_trees([tuple(range(200))], 768, torch.float32).inputs["attention_mask"]
    assert TreeMask.wrap(mask) is mask


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["plain", "checkpointed", "eager"])
@pytest.mark.parametrize("family", ["llama", "gpt_neox"])
def test_a_loss_gets_the_gradient_of_its_rows_alone(family, variant, monkeypatch):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": 257}
    config = AutoConfig.for_model(family, num_attention_heads=4, num_key_value_heads=2, **sizes)
    kernel = "eager" if variant == "eager" else "sdpa"
    torch.manual_seed(0)
    module = AutoModelForCausalLM.from_config(config, attn_implementation=kernel)
    model, rows, calls = language_model(module), [Tokens(ids, 7) for ids in branching(28)], []
    if variant == "checkpointed":
        module.train().activation_checkpointing_enable()
    attend = TreeMask.attend
    monkeypatch.setattr(TreeMask, "attend", lambda *a, **k: calls.append(1) or attend(*a, **k))

    ours = torch.autograd.grad(lazy_batch(model, rows, rows).nll(), module.parameters())
    assert len(calls) == {"plain": 2, "checkpointed": 4, "eager": 0}[variant]
    losses = [
        torch.nn.functional.cross_entropy(
            module(torch.tensor([row.ids])).logits[0, 6:-1],
            torch.tensor(row.labels),
            reduction="none",
        )
        for row in rows
    ]
    assert_close(ours, torch.autograd.grad(torch.cat(losses).mean(), module.parameters()))


@pytest.mark.slow
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_blocks_change_no_architectures_gradient(name, monkeypatch):
    model, rows = build(name), [Tokens(ids, 7) for ids in branching(14)]

    def gradient(most_keys):
        monkeypatch.setattr(tree_attention, "_MOST_KEYS", most_keys)
        loss = lazy_batch(model, rows, rows).nll()
        return torch.autograd.grad(loss, [*model.module.parameters()], materialize_grads=True)

    assert_close(gradient(most_keys=1), gradient(most_keys=0), atol=1e-4, rtol=1e-4)
