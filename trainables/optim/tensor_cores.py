"""Running an optimizer's float32 matrix products on a GPU's tensor cores."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from trainables.optim.base import Group


@contextmanager
def tensor_cores(group: Group) -> Iterator[None]:
    """Within this, CUDA's products round their inputs to TF32, if the group has `"tf32": True`.

    TF32 keeps 10 bits of mantissa, where bfloat16 keeps 7. So it suits a product with a gradient
    that autocast computed. It does not suit one that must resolve a factor's small eigenvalues.
    """
    matmul = torch.backends.cuda.matmul
    before = matmul.fp32_precision
    matmul.fp32_precision = "tf32" if group.get("tf32") else before
    try:
        yield
    finally:
        matmul.fp32_precision = before
