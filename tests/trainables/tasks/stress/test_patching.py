"""Patched and read-out states on many architectures, against plain passes over one row."""

import copy

import pytest
import torch

from tests.support import architectures
from tests.support.training import FORGET, language_model
from trainables.modeling.chat.encoder import Tokens
from trainables.tasks.stress.patching import BlockStates, labels_of, patched_logprobs, read_out

pytestmark = pytest.mark.slow


def plain_logprobs(module, row):
    logits = module(torch.tensor([row.ids[:-1]]), use_cache=False).logits[0, -len(row.labels) :]
    return logits.log_softmax(-1)[range(len(row.labels)), list(row.labels)]


def by_hand(model, source, row):
    """`model` on one row, with `source`'s first block's output wherever a label is predicted."""
    seen, start = [], row.prompt_length - 1

    def hidden(output):
        return output if isinstance(output, torch.Tensor) else output[0]

    def patch(_, __, output):
        hidden(output)[0, start:] = seen[0][0, start:]

    with source.blocks[0].register_forward_hook(lambda _, __, out: seen.append(hidden(out))):
        plain_logprobs(source.module, row)
    with model.blocks[0].register_forward_hook(patch):
        return plain_logprobs(model.module, row).mean().item()


@pytest.mark.parametrize("name", architectures.ARCHITECTURES)
@torch.no_grad()
def test_each_row_is_patched_as_it_would_be_alone(name):
    model = architectures.build(name)
    source = language_model(copy.deepcopy(model.module))
    for weight in source.module.parameters():
        weight.mul_(1.3)
    rows = list(map(model.chat.encode, FORGET[:3]))
    # A later turn of the first row's conversation, whose prompt holds that row's labels.
    for tested in (rows, [*rows, Tokens((*rows[0].ids, 5, 6, 7), len(rows[0].ids) + 1)]):
        states = BlockStates.of(source, tested, 2).states[0]
        expected = [by_hand(model, source, row) for row in tested]
        assert patched_logprobs(model, tested, 0, states) == pytest.approx(expected, rel=1e-4)
    assert patched_logprobs(model, tested) != pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("name", architectures.ARCHITECTURES)
def test_reading_out_the_last_block_gives_the_models_own_predictions(name):
    model = architectures.build(name)
    rows = list(map(model.chat.encode, FORGET[:2]))
    states = torch.cat(BlockStates.of(model, rows, 1).states[1]).requires_grad_()
    logprobs = read_out(model, states, labels_of(rows))
    expected = torch.cat([plain_logprobs(model.module, row) for row in rows])
    torch.testing.assert_close(logprobs, expected, rtol=1e-4, atol=1e-4)
    assert torch.autograd.grad(logprobs.sum(), states)[0].any()
