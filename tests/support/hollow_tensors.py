"""Running code at a size that would not fit, to count the bytes that it would hold."""

import mmap
import weakref
from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_META, _SMALL = torch.device("meta"), 2**17
_HUGE, _MAP_NORESERVE = 2**32, 0x4000
_SEQUENCES = list, tuple
# These move no data, or none that matters.
_REAL = {aten.set_, aten.resize_, aten._local_scalar_dense, aten._unsafe_view, aten.nonzero}
_MISSING_ON_META = {aten.geqrf.default: lambda square: (square.clone(), square[..., 0].clone())}


class HollowTensors(TorchDispatchMode):
    """Within this, large tensors are allocated but never written, so they take no real memory.

    An operation on small tensors runs. One with a large tensor only makes results of the right
    shapes, and fills the small ones with a constant. So, unlike with torch's fake tensors, code can
    read a loss or a norm, and DeepSpeed can swap a parameter's data. `peak` is the most bytes that
    were alive at once.
    """

    def __init__(self):
        super().__init__()
        self.peak = self.live = 0
        self._sizes, self._layouts = {}, {}

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Nothing is compiled here, and guarding each operation against it is slow.

    @contextmanager
    def phase(self, peaks, name):
        """Store the peak of what runs within this as `peaks[name]`."""
        self.peak = self.live
        yield
        peaks[name] = self.peak

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func.is_view or func.overloadpacket in _REAL:
            return self._count(func(*args, **kwargs))
        inputs = _tensors((*args, *kwargs.values()))
        if kwargs.get("device") == _META or any(t.is_meta for t in inputs):
            return func(*args, **kwargs)
        is_large = any(t.untyped_storage().nbytes() > _SMALL for t in inputs)
        if func.namespace == "c10d":
            return func(*_each(args, lambda t: t.new_zeros(0)) if is_large else args, **kwargs)
        if func.namespace != "aten":
            return func(*args, **kwargs)
        if func._schema.is_mutable:
            return _written(func, args, kwargs) if is_large else func(*args, **kwargs)
        layouts = self._result_layouts(func, args, kwargs)
        # Other ranks never fill their parts of an empty tensor.
        is_large = is_large or "empty" in func.name()
        if layouts is None or not (is_large or any(t.nbytes > _SMALL for t in _tensors(layouts))):
            return self._count(func(*args, **kwargs))
        return self._count(_each(layouts, lambda meta: _allocate(meta, func)))

    def _result_layouts(self, func, args, kwargs):
        """The results on the meta device, or None if their shapes depend on the data."""
        key = func, _signature(args), _signature(tuple(kwargs.items()))
        if key not in self._layouts:
            args, values = _each((args, tuple(kwargs.values())), _on_meta)
            kwargs = dict(zip(kwargs, values, strict=True))
            if "device" in kwargs:
                kwargs["device"] = "meta"
            try:
                self._layouts[key] = _MISSING_ON_META.get(func, func)(*args, **kwargs)
            except RuntimeError:
                if {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}.isdisjoint(
                    func.tags
                ):
                    raise
                self._layouts[key] = None
        return self._layouts[key]

    def _count(self, result):
        for tensor in _tensors(result):
            if tensor.is_meta:
                continue
            storage = tensor.untyped_storage()
            if (key := id(storage)) not in self._sizes:
                weakref.finalize(storage, self._free, key)
            self.live += (size := storage.nbytes()) - self._sizes.get(key, 0)
            self._sizes[key] = size
        self.peak = max(self.peak, self.live)
        return result

    def _free(self, key):
        self.live -= self._sizes.pop(key)


def _tensors(value):
    if isinstance(value, torch.Tensor):
        return (value,)
    found = []
    for item in value if isinstance(value, _SEQUENCES) else ():
        if isinstance(item, _SEQUENCES):
            found += _tensors(item)
        elif isinstance(item, torch.Tensor):
            found.append(item)
    return found


def _each(value, function):
    if isinstance(value, _SEQUENCES):
        return (list if isinstance(value, list) else tuple)(_each(v, function) for v in value)
    return function(value) if isinstance(value, torch.Tensor) else value


def _signature(value):
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, _SEQUENCES):
        return tuple(map(_signature, value))
    return type(value), value


def _on_meta(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _allocate(meta, func):
    if (size := meta.untyped_storage().nbytes()) > _HUGE:
        # Linux refuses one allocation beyond its memory, such as ZeRO 2's flat copy of a model.
        pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE)
        return torch.frombuffer(pages, dtype=meta.dtype).as_strided(meta.shape, meta.stride())
    tensor = torch.empty_strided(meta.shape, meta.stride(), dtype=meta.dtype, device="cpu")
    if tensor.untyped_storage().nbytes() <= _SMALL:
        # An index must be in range, and a check for bad values must find none.
        is_check = meta.dtype == torch.bool and func.overloadpacket is not aten.any
        tensor.fill_(0.5 if meta.is_floating_point() else is_check)
    return tensor


def _written(func, args, kwargs):
    """What an in-place operation returns."""
    named = zip(func._schema.arguments, args, strict=False)
    written = [value for slot, value in named if slot.alias_info and slot.alias_info.is_write]
    written += [kwargs[slot.name] for slot in func._schema.arguments if slot.is_out]
    count = len(func._schema.returns)
    return tuple(written[:count]) if count > 1 else written[0] if count else None
