"""Every use of PyTorch's private names. Its test fails when one of them changes."""

from typing import Any

import torch

# The base of every convolution.
ConvNd = torch.nn.modules.conv._ConvNd

# In-place operations on lists of tensors, which on CUDA launch one kernel for the whole list.
foreach_add_ = torch._foreach_add_
foreach_copy_ = torch._foreach_copy_
foreach_mul_ = torch._foreach_mul_


def local_optimizer(optimizer: Any) -> Any:
    """The optimizer of this rank's tensors in a `ZeroRedundancyOptimizer`; any other as it is."""
    return getattr(optimizer, "optim", optimizer)
