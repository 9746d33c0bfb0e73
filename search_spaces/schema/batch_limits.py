"""The limits on a batch, which scoring and decoding keep to and `sweep plan` counts with."""

CPU_PASS, GPU_PASS = 2048, 16384
"""Positions in one pass of scoring."""
MASKED_CHUNK = 2048
"""Attention's mask, and its scores where those are stored, grow with a chunk's length."""
DECODED_ROWS = 2048
"""Every row has logits over the whole vocabulary, however small its cache is."""


def gpu_cache_bytes(width: int) -> int:
    """For one batch of decoding. A wide model's weights and training state leave less room."""
    return (12 if width <= 2048 else 8) * 2**30
