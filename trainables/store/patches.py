"""Whether a user's code has changed how this process computes, as a plug-in's import may."""

import site
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

_PACKAGES = ("search_spaces", "trainables", "transformers", "peft", "torch")


def is_patched() -> bool:
    """Whether torch's precision was lowered, or a function that computes replaced by the user's."""
    packages = (sys.modules[name].__path__[0] for name in _PACKAGES if name in sys.modules)
    installed = (sys.prefix, sys.base_prefix, site.getusersitepackages(), "<", *packages)
    files = {function.__code__.co_filename for function in _functions()}
    return _has_other_precision() or not all(file.startswith(installed) for file in files)


def _has_other_precision() -> bool:
    if not (torch := sys.modules.get("torch")):
        return False
    products = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    is_lowered = any(each.fp32_precision in ("tf32", "bf16") for each in products)
    return is_lowered or torch.get_default_dtype() != torch.float32


def _functions() -> Iterator[FunctionType]:
    for name, module in list(sys.modules.items()):
        if module and name.partition(".")[0] in _PACKAGES:
            members = _members(module)
            # Not `isinstance`, which wakes lazy and deprecated objects.
            for each in [value for value in members if issubclass(type(value), type)]:
                if vars(each).get("__module__") == name:
                    members += _members(each)
            yield from [member for member in members if type(member) is FunctionType]


def _members(namespace: Any) -> list[Any]:
    return list(vars(namespace).values())
