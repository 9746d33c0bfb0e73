"""Every use in this package of a private name of torch. A test pins each."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_READS_VALUES = frozenset({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape})


def host_operations(work: Callable[[], object], device: torch.device) -> set[str]:
    """Run `work`, and name its operations that pass values between the host and `device`.

    Those are the ones that read a tensor's values (`item`, `nonzero`), that make a tensor from
    Python's values, and that touch a tensor elsewhere. A CUDA graph can hold none of them.
    """
    found = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = op(*args, **kwargs or {})
            tensors = (x for x in tree_leaves((args, kwargs, result)) if torch.is_tensor(x))
            if (
                not _READS_VALUES.isdisjoint(getattr(op, "tags", ()))
                or op is torch.ops.aten.lift_fresh.default
                or any(x.device != device and x.dim() for x in tensors)
            ):
                found.add(str(op))
            return result

    with Watch():
        work()
    return found
