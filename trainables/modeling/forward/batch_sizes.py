"""How many positions go in one pass, and how many in one batch's key-value cache.

The sizes follow from the model's shape, and never from the free memory or the number of ranks, so
that a run's batches can be repeated and counted beforehand. Each of `halvings` halves them.
"""

from dataclasses import dataclass
from typing import Any, Self

from search_spaces.schema.batch_limits import (
    CPU_PASS,
    DECODED_ROWS,
    GPU_PASS,
    MASKED_CHUNK,
    gpu_cache_bytes,
)


@dataclass(frozen=True)
class BatchSizes:
    """Upper limits, in positions unless they say otherwise. A longer row has a batch to itself."""

    scoring: int
    """One pass of scoring, or over the prompts that a batch is decoded from."""
    chunk: int
    """One pass that continues a long text from its cache, and so needs a mask."""
    causal: int
    """The first pass over a long text, where attention has a causal kernel."""
    growing_cache: int
    """Rows × (prompt + new tokens) in a batch that transformers' own loop decodes."""
    static_cache: int
    """The same in a static cache."""
    document_cache: int
    """The same in the long-context task, which has no training state beside it."""
    rows: int
    """Rows in a batch of decoding."""

    @classmethod
    def from_config(
        cls,
        config: Any,
        on_gpu: bool,
        bf16: bool,
        halvings: int = 0,
        separate_head: bool = True,
        causal_kernel: bool = True,
    ) -> Self:
        """Without a `separate_head`, a pass makes logits at every position, and so is smaller.

        `causal_kernel` is false for a model that makes a mask, or stores its scores, in any pass.
        """
        scoring = GPU_PASS if on_gpu and separate_head else CPU_PASS
        growing = static = 4 * scoring
        if on_gpu:
            width = getattr(config.get_text_config(), "hidden_size", 0)
            budget = gpu_cache_bytes(width)
            position = cache_bytes_per_position(config, bf16)
            static = budget // position if position else growing
        rows = DECODED_ROWS if on_gpu else static
        # FlashAttention has no float32 form, and without it a GPU may store every score.
        is_fused = causal_kernel and separate_head and (bf16 or not on_gpu)
        causal = 2 * scoring if is_fused else MASKED_CHUNK
        sizes = scoring, MASKED_CHUNK, causal, growing, static, 2 * static, rows
        return cls(*(max(1, size >> halvings) for size in sizes))


def cache_bytes_per_position(config: Any, bf16: bool) -> int:
    """The keys and values of one token in all layers; 0 for a model without attention heads."""
    config = config.get_text_config()
    if not (heads := getattr(config, "num_attention_heads", 0)):
        return 0
    features = getattr(config, "qk_head_dim", None) or getattr(config, "head_dim", None)
    features = features or config.hidden_size // heads
    cached_heads = getattr(config, "num_key_value_heads", None) or heads
    return 2 * config.num_hidden_layers * cached_heads * features * (2 if bf16 else 4)
