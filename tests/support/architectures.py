"""Tiny models of many architectures."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from tests.support.training import language_model

SMALL = {"vocab_size": 257, "hidden_size": 32, "num_hidden_layers": 2, "eos_token_id": 0}
SMALL |= {"bos_token_id": 0, "pad_token_id": 0, "initializer_range": 0.2}
HEADS = {"num_attention_heads": 2}
LLAMA = HEADS | {"num_key_value_heads": 1, "intermediate_size": 48}
DECODER = {"decoder_layers": 2, "decoder_attention_heads": 2, "decoder_ffn_dim": 16}

ARCHITECTURES = {
    "llama": LLAMA | {"tie_word_embeddings": True},
    "gpt_neox": HEADS | {"intermediate_size": 48},
    "gpt2": HEADS,  # learned positions, transposed weights, dropout
    "phi": HEADS | {"intermediate_size": 48},  # a bias in the head
    "gemma2": LLAMA | {"head_dim": 16, "final_logit_softcapping": 1.0},
    "mistral": LLAMA | {"sliding_window": 24},  # wider than the probe, narrower than the rows
    "mixtral": LLAMA | {"num_local_experts": 4},
    "bloom": HEADS,  # ALiBi
    "mamba": {"state_size": 4},  # recurrent
}


def build(name):
    torch.manual_seed(0)
    config = AutoConfig.for_model(name, **SMALL, **ARCHITECTURES[name])
    return language_model(AutoModelForCausalLM.from_config(config))


NARROW = {"vocab_size": 257, "hidden_size": 16, "num_hidden_layers": 2, "intermediate_size": 16}
NARROW |= {"num_attention_heads": 2, "eos_token_id": 0, "bos_token_id": 0, "pad_token_id": 0}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
LONGROPE |= {"original_max_position_embeddings": 24, "factor": 8.0}
CASES = {
    # Phi-3's own `generate` drops its cache at the short window, and Llama's does not.
    "phi3": {"rope_parameters": LONGROPE, "original_max_position_embeddings": 24},
    "llama": {"rope_parameters": LONGROPE},
    "bart": DECODER,  # ignores `position_ids`
    "rwkv": {},  # ignores the mask
    "roberta": {"is_decoder": True},  # its cached decoding numbers positions in another way
    "doge": {"keep_window_size": 30},  # keeps the best keys of the padded row
    "mistral": {"num_key_value_heads": 2, "sliding_window": 24},
}


def module_of(kind, **settings):
    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **NARROW | settings)
    module = AutoModelForCausalLM.from_config(config).eval()
    for parameter in module.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return module
