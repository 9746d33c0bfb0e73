"""Every use in this package of what transformers does not document. A test pins each."""

from typing import Any

_RECURRENT_LAYERS = frozenset({"linear_attention", "conv", "hybrid", "hybrid_sliding"})


def is_stateful(module: Any) -> bool:
    """Whether any layer keeps a recurrent state, as Mamba's do, by the model's configuration."""
    layer_types = getattr(module.config.get_text_config(), "layer_types", None) or ()
    return not _RECURRENT_LAYERS.isdisjoint(layer_types)


def forget_tied_weights(module: Any) -> None:
    """Stop transformers from tying the head to the embeddings again, here or after saving."""
    for submodule in module.modules():
        if hasattr(submodule, "all_tied_weights_keys"):
            submodule.config.tie_word_embeddings = False
            submodule.all_tied_weights_keys = {}


def tokenizer_config(tokenizer: Any) -> dict[str, Any]:
    """The entries that a tokenizer read from `tokenizer_config.json`, and will save there."""
    return tokenizer.init_kwargs


def uses_sdpa(module: Any) -> bool:
    """Whether attention goes to torch's kernels. Otherwise it stores a score for every pair."""
    return module.config.get_text_config()._attn_implementation == "sdpa"
