import torch
from torch.nn import functional

from tests.support.architectures import build
from trainables.modeling.generation.decoding import generate_greedy

ROWS = [(5, 6, 7), (5, 6, 8, 9)]


def test_cudnn_is_ruled_out_whenever_attention_runs(monkeypatch):
    cuda, attend, allowed = torch.backends.cuda, functional.scaled_dot_product_attention, []

    def watched(*args, **kwargs):
        others = cuda.flash_sdp_enabled() and cuda.mem_efficient_sdp_enabled()
        allowed.append((cuda.cudnn_sdp_enabled(), others))
        return attend(*args, **kwargs)

    def choices_in(work):
        allowed.clear()
        return work(), set(allowed)

    monkeypatch.setattr(functional, "scaled_dot_product_attention", watched)
    cuda.enable_cudnn_sdp(True)
    model, building = choices_in(lambda: build("llama"))
    _, generating = choices_in(lambda: generate_greedy(model, ROWS, 3))
    # With checkpointing the backward pass chooses again. Otherwise it follows the forward pass.
    model.module.train().activation_checkpointing_enable()
    loss, forward = choices_in(lambda: model.run(ROWS).states.sum())
    _, backward = choices_in(loss.backward)
    assert building == generating == forward == backward == {(False, True)}
