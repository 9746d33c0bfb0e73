from contextlib import ExitStack

import torch

from tests.support.training import FORGET, language_model
from trainables.modeling.precision import round_weights, scoring_weights
from trainables.modeling.recast import cast_weights_on_demand
from trainables.modeling.scoring.labels import logprobs


def step(on_demand):
    """The gradients, and the bytes that autograd keeps in the shape of a weight."""
    model, kept = language_model(bf16=True), {}
    shapes = {shape for w in model.module.parameters() for shape in (w.shape, w.shape[::-1])}

    def note(tensor):
        if tensor.dtype == torch.bfloat16 and tensor.shape in shapes:
            kept[tensor.data_ptr()] = tensor.nbytes
        return tensor

    with ExitStack() as undo:
        if on_demand:
            cast_weights_on_demand(model.module, undo)
        with model.autocast(), torch.autograd.graph.saved_tensors_hooks(note, lambda saved: saved):
            loss = logprobs(model, list(map(model.chat.encode, FORGET))).sum()
        loss.backward()
    return [weight.grad for weight in model.module.parameters()], sum(kept.values())


def test_training_keeps_no_bfloat16_copy_of_the_weights_and_has_autocasts_gradients():
    (gradients, kept), (expected, kept_by_autocast) = step(True), step(False)
    torch.testing.assert_close(gradients, expected, rtol=0, atol=0)
    # Two blocks of four 64 × 64 and three 64 × 128 matrices.
    assert (kept, kept_by_autocast) == (0, 2 * (4 * 64 * 64 + 3 * 64 * 128) * 2)


@torch.no_grad()
def test_scoring_sees_the_rounded_weights_and_leaves_the_trained_ones():
    model, rounded = language_model(bf16=True), language_model(bf16=True)
    for each in (model, rounded):
        each.module.model.norm.weight.add_(0.003)  # Autocast alone would not round this away.
    round_weights(rounded.module)
    rows = list(map(model.chat.encode, FORGET))
    before = {name: weight.clone() for name, weight in model.module.state_dict().items()}
    with model.autocast():
        expected, unrounded = logprobs(rounded, rows), logprobs(model, rows)
    with scoring_weights(model), model.autocast():
        assert torch.equal(logprobs(model, rows), expected)
    assert not torch.equal(unrounded, expected)
    torch.testing.assert_close(model.module.state_dict(), before, rtol=0, atol=0)
