"""These fail when transformers changes what `transformers_compat.py` relies on."""

import pytest
import torch
from transformers import AutoTokenizer, LlamaForCausalLM, MambaConfig, MambaForCausalLM, cache_utils

from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer
from trainables.modeling.transformers_compat import (
    forget_tied_weights,
    is_stateful,
    tokenizer_config,
    uses_sdpa,
)


def test_a_recurrent_model_is_stateful_and_a_transformer_is_not():
    mamba = MambaForCausalLM(MambaConfig(vocab_size=8, hidden_size=8, num_hidden_layers=1))
    assert is_stateful(mamba) and not is_stateful(tiny_model())


@pytest.mark.parametrize("layer_type", cache_utils.DYNAMIC_LAYER_TYPE_MAPPING)
def test_every_layer_type_that_transformers_gives_a_recurrent_cache_is_known(layer_type):
    module, cache_class = tiny_model(), cache_utils.DYNAMIC_LAYER_TYPE_MAPPING[layer_type]
    module.config.layer_types = ["full_attention", layer_type]
    assert is_stateful(module) == issubclass(cache_class, cache_utils.LinearAttentionLayer)


def test_an_untied_head_stays_untied(tmp_path):
    config = tiny_model().config
    config.tie_word_embeddings = True
    module = LlamaForCausalLM(config)
    assert module.lm_head.weight is module.get_input_embeddings().weight
    module.lm_head.weight = torch.nn.Parameter(module.lm_head.weight + 1)
    forget_tied_weights(module)
    module.tie_weights(recompute_mapping=False)
    module.save_pretrained(tmp_path)
    for model in (module, LlamaForCausalLM.from_pretrained(tmp_path)):
        torch.testing.assert_close(model.lm_head.weight, model.get_input_embeddings().weight + 1)


def test_an_entry_of_the_tokenizers_configuration_is_saved_and_loaded(tmp_path):
    tokenizer = tiny_tokenizer()
    tokenizer_config(tokenizer)["note"] = {"a": 1}
    tokenizer.save_pretrained(tmp_path)
    assert tokenizer_config(AutoTokenizer.from_pretrained(tmp_path))["note"] == {"a": 1}


def test_the_way_of_computing_attention_is_known():
    module = tiny_model()
    assert uses_sdpa(module)
    module.set_attn_implementation("eager")
    assert not uses_sdpa(module)
