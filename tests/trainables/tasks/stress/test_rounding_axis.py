"""Weights are rounded in groups along their inputs, however a layer stores them."""

from types import SimpleNamespace

from transformers import Llama4TextConfig
from transformers.models.llama4.modeling_llama4 import Llama4TextExperts

from trainables.tasks.stress.rounding import linear_weights


def test_llama_4s_experts_have_their_inputs_last():
    config = Llama4TextConfig(hidden_size=8, intermediate_size=6, num_local_experts=2)
    weights = linear_weights(SimpleNamespace(blocks=Llama4TextExperts(config)))
    assert {name: weight.shape[-1] for name, weight in weights.items()} == {
        "gate_up_proj": 8,
        "down_proj": 6,
    }
