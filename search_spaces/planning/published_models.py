"""The sizes of the models that the presets name, so that a preset can be planned offline."""

import re
from typing import Any

from search_spaces.schema.model import TINY_RANDOM, TINY_WORDS

_COLUMNS = (
    "model_type",
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
    "max_position_embeddings",
    "tie_word_embeddings",
)
# From each model's config.json, under a pattern for its name. A head is as wide as
# `hidden_size / num_attention_heads` in all of them.
_MODELS = {
    r"meta-llama/Llama-3\.2-1B-Instruct": ("llama", 16, 2048, 8192, 32, 8, 128256, 131072, True),
    r"meta-llama/Llama-3\.2-3B-Instruct": ("llama", 28, 3072, 8192, 24, 8, 128256, 131072, True),
    r"meta-llama/Llama-3\.1-8B-Instruct": ("llama", 32, 4096, 14336, 32, 8, 128256, 131072, False),
    r"meta-llama/Meta-Llama-3-8B-Instruct": ("llama", 32, 4096, 14336, 32, 8, 128256, 8192, False),
    r"meta-llama/Llama-2-7b-hf": ("llama", 32, 4096, 11008, 32, 32, 32000, 4096, False),
    r"HuggingFaceH4/zephyr-7b-beta": ("mistral", 32, 4096, 14336, 32, 8, 32000, 32768, False),
    r"Qwen/Qwen2\.5-7B": ("qwen2", 28, 3584, 18944, 28, 4, 152064, 131072, False),
    r"Qwen/Qwen3-1\.7B": ("qwen3", 28, 2048, 6144, 16, 8, 151936, 40960, True),
    r"Qwen/Qwen3-8B": ("qwen3", 36, 4096, 12288, 32, 8, 151936, 40960, False),
    r"allenai/Olmo-3-1025-7B": ("olmo3", 32, 4096, 11008, 32, 32, 100278, 65536, False),
    r"HuggingFaceTB/SmolLM2-135M(-Instruct)?": ("llama", 30, 576, 1536, 9, 3, 49152, 8192, True),
    r"EleutherAI/pythia-14m": ("gpt_neox", 6, 128, 512, 4, 4, 50304, 2048, False),
    TINY_RANDOM: ("llama", 2, 64, 128, 4, 4, 257, 1024, False),
    TINY_WORDS: ("llama", 2, 64, 128, 4, 4, 453, 1024, False),
}  # fmt: skip
# OpenUnlearning's TOFU models are fine-tunes of the Llama in their names.
_TOFU_FINE_TUNE = r"open-unlearning/tofu_(Llama-.+)_(?:full|retain\d\d)"
_MUSE_FINE_TUNE = r"(?i)muse-bench/MUSE-(News|Books)_(target|retrain)"


def published_config(model: str) -> dict[str, Any] | None:
    """The keys of `config.json` that decide a model's size, or None if it is not listed."""
    if fine_tune := re.fullmatch(_TOFU_FINE_TUNE, model):
        model = f"meta-llama/{fine_tune[1]}"
    if re.fullmatch(_MUSE_FINE_TUNE, model):
        model = "meta-llama/Llama-2-7b-hf"
    for pattern, row in _MODELS.items():
        if re.fullmatch(pattern, model):
            return dict(zip(_COLUMNS, row, strict=True))
    return None
