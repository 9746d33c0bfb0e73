"""A pretended second device, which refuses what CUDA would refuse.

    with DeviceGuard():
        module.to(DEVICE)
        module(torch.tensor([[1, 2]]))  # Raises: the ids are on the host.

Everything computes on the CPU. A tensor is on `DEVICE` if its storage is marked, so its views are
too. The guard does not see into a backward pass, nor reach code that only runs on CUDA.
"""

import re
import sys
from weakref import WeakSet

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

DEVICE = torch.device("cpu", 1)

# These take tensors on both devices. Their result, if they have one, is where the first is.
_ANY_DEVICES = {"copy_", "view_as", "expand_as", "reshape_as", "is_same_size", "__set__"}
_ANY_DEVICES |= {"_has_compatible_shallow_copy_type", "_parse_to", "__deepcopy__", "backward"}


class DeviceMismatch(BaseException):
    """Not an `Exception`, so that code which falls back after an error cannot hide it."""


class DeviceGuard(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self._storages = WeakSet()
        self.operations = 0
        """How many ran on the device."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        name, keywords = function.__name__, keywords or {}
        if name == "__get__":
            return self._attribute(function, arguments[0])
        if name in ("to", "cpu", "type_as"):
            return self._move(function, arguments, keywords)
        tensors = list(_tensors([arguments, list(keywords.values())]))
        on_device = any(map(self._holds, tensors))
        if name in _ANY_DEVICES:
            on_device = bool(tensors) and self._holds(tensors[0]) and name != "_parse_to"
        elif keywords.get("device") is not None:
            on_device = torch.device(keywords["device"]) == DEVICE
        elif on_device:
            self._check(name, arguments, tensors)
        generator = keywords.get("generator")
        if on_device and generator is not None and generator.device != DEVICE:
            raise DeviceMismatch(f"{name} draws on the device from a generator of the host")

        result = _call_on_cpu(function, arguments, keywords)
        if keywords.get("device") is not None and tensors and isinstance(result, Tensor):
            return self._place(result, on_device, tensors[0])  # As `torch.as_tensor` may.
        self.operations += on_device
        for tensor in _tensors([result]) if on_device else ():
            self._mark(tensor)
        return result

    def _check(self, name, arguments, tensors):
        """One of the tensors is on the device."""
        if name in ("numpy", "__array__"):
            raise DeviceMismatch("a tensor on the device is read by NumPy")
        if name in ("__getitem__", "__setitem__"):
            # Indices may be on the host. So may a value, if it is copied into a plain slice.
            if all(isinstance(i, int | slice | None) or i is ... for i in _flat(arguments[1])):
                return
            strict, tensors = tensors[:1], list(_tensors(arguments[2:]))
        elif name in ("stack", "cat"):
            strict = tensors
        else:
            strict = tensors[:1] if re.fullmatch(r"[a-z]\w*_|__i\w+", name) else []  # In place.
        # Elsewhere, a single number on the host may meet any tensor.
        for tensor in strict + [tensor for tensor in tensors if tensor.ndim]:
            if not self._holds(tensor) and tensor.untyped_storage().nbytes():
                shape = tuple(tensor.shape)
                raise DeviceMismatch(
                    f"{name} got a tensor {shape} of the host, and one of the device"
                )

    def _attribute(self, function, tensor):
        value, name = function(tensor), function.__self__
        # It compares the device with the one that it sees in the backward pass.
        is_checkpoint = sys._getframe(2).f_globals["__name__"] == "torch.utils.checkpoint"
        if is_checkpoint or not self._holds(tensor):
            return value
        if name is Tensor.grad and value is not None:
            self._mark(value)
        return DEVICE if name is Tensor.device else False if name is Tensor.is_cpu else value

    def _move(self, function, arguments, keywords):
        source, result = arguments[0], _call_on_cpu(function, arguments, keywords)
        target = "cpu" if function.__name__ == "cpu" else keywords.get("device")
        if arguments[1:] and isinstance(arguments[1], Tensor | torch.device | str):
            target = arguments[1]
        if target is None or isinstance(target, Tensor):
            return self._place(result, self._holds(source if target is None else target), source)
        return self._place(result, torch.device(target) == DEVICE, source)

    def _place(self, result, on_device, source):
        """A move copies, and staying does not."""
        is_alias = result.untyped_storage() is source.untyped_storage()
        if is_alias and on_device != self._holds(source):
            result = result.clone()
        if on_device:
            self._mark(result)
        return result

    def _holds(self, tensor):
        return tensor.layout == torch.strided and tensor.untyped_storage() in self._storages

    def _mark(self, tensor):
        self._storages.add(tensor.untyped_storage())


def _call_on_cpu(function, arguments, keywords):
    """torch would copy a tensor to get it to `DEVICE`, even one that is there already."""

    def real(value):
        return torch.device("cpu") if isinstance(value, torch.device) and value == DEVICE else value

    if function.__name__ in ("device", "_parse_to"):  # These return the device.
        return function(*arguments, **keywords)
    return function(*map(real, arguments), **{key: real(value) for key, value in keywords.items()})


def _flat(value):
    return value if isinstance(value, tuple) else (value,)


def _tensors(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)
