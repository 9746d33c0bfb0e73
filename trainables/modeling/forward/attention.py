"""Which of torch's kernels computes attention."""

import torch


def choose_attention_kernels() -> None:
    """Leave attention to FlashAttention, and to the memory-efficient kernel where there is a mask.

    On an H100 torch would prefer cuDNN, which builds a plan for every new shape, and our batches
    seldom repeat one. With a mask, it has also given NaN gradients at some widths.

    The choice holds for the whole process. A context manager round the forward pass would miss the
    blocks that activation checkpointing computes again during the backward pass.
    """
    torch.backends.cuda.enable_cudnn_sdp(False)
