"""The work of each built-in optimizer's step."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from search_spaces.planning.gpu_time.work import (
    NotCounted,
    Precision,
    Work,
    decomposition,
    memory_traffic,
    products,
)
from search_spaces.planning.parameters import block_index
from search_spaces.planning.weight_files import Shapes
from search_spaces.schema.components import Component
from search_spaces.schema.optimizers.adamw import AdamWSettings
from search_spaces.schema.optimizers.kl_shampoo import KLShampooSettings
from search_spaces.schema.optimizers.muon import MuonSettings
from search_spaces.schema.optimizers.shampoo import ShampooSettings
from search_spaces.schema.optimizers.soap import SoapSettings
from search_spaces.schema.optimizers.sophia import SophiaSettings
from search_spaces.schema.optimizers.spectral import SpectralSettings

# Bytes moved for each weight: by zeroing its gradient, taking the norm and clipping; by fused
# AdamW; and by any other rule's eight or so separate passes over it.
_GRADIENT_BYTES, _FUSED_BYTES, _UNFUSED_BYTES = 16, 28, 80


@dataclass(frozen=True)
class OptimizerWork:
    step: Work = field(default_factory=Work)
    """The mean over steps, where some work is done only every few."""
    start: Work = field(default_factory=Work)
    """What a trial does once."""


def optimizer_work(settings: Component, trained: Shapes, width: int, bf16: bool) -> OptimizerWork:
    """`width` is the model's hidden size."""
    kind: Any = type(settings)
    if kind not in (AdamWSettings, SophiaSettings, *_MATRIX_RULES):
        raise NotCounted(f"the work of {settings.name} is not known without running it")
    if isinstance(settings, SophiaSettings) and not settings.is_entrywise:
        raise NotCounted("the passes that sample Sophia's curvature are not counted")
    step = start = Work()
    kinds = Counter((shape, block_index(name) is not None) for name, shape in trained.items())
    for (shape, in_block), count in kinds.items():
        is_matrix = kind in _MATRIX_RULES and kind.uses_matrix_rule(settings, shape, in_block)
        moved = _UNFUSED_BYTES if is_matrix or kind is SophiaSettings else _FUSED_BYTES
        step += memory_traffic((_GRADIENT_BYTES + moved) * math.prod(shape)) * count
        if is_matrix and len(shape) == 2:
            rule = _MATRIX_RULES[kind](settings, *shape, width, "tf32" if bf16 else "fp32")
            step, start = step + rule.step * count, start + rule.start * count
    return OptimizerWork(step, start)


# Decompositions take the usual textbook counts of FLOPs.
def _svd(m: int, n: int) -> Work:
    return decomposition(6 * max(m, n) * min(m, n) ** 2 + 20 * min(m, n) ** 3)


def _qr(size: int) -> Work:
    return decomposition(8 / 3 * size**3)


def _with_eigenbases(m: int, n: int, axes: list[int], step: Work, period: int) -> OptimizerWork:
    """Bases start as singular vectors, completed by QR, and follow by power iteration."""
    refresh = sum((products(2 * axis**3, "fp32") + _qr(axis) for axis in axes), Work())
    start = sum(map(_qr, axes), _svd(m, n)) if axes else Work()
    return OptimizerWork(step + refresh * (1 / period), start)


def _soap(settings: SoapSettings, m: int, n: int, width: int, fast: Precision) -> OptimizerWork:
    """Each axis has a factor and two rotations, and two more rotations at a refresh."""
    limit, period = settings.keywords(width)["max_precond_dim"], settings.precondition_frequency
    axes = [axis for axis in (m, n) if axis <= limit]
    one = 2 * m * n * sum(axes)
    step = products(3 * one, fast) + products(2 * one / period, "fp32")
    return _with_eigenbases(m, n, axes, step, period)


def _kl_shampoo(
    settings: KLShampooSettings, m: int, n: int, _: int, fast: Precision
) -> OptimizerWork:
    """Each axis has two rotations, a whitening, a factor and its eigenvalues."""
    step = products(5 * 2 * m * n * (m + n), fast)
    return _with_eigenbases(m, n, [m, n], step, settings.precondition_frequency)


def _shampoo(settings: ShampooSettings, m: int, n: int, *_: Any) -> OptimizerWork:
    period = settings.precondition_frequency
    roots = sum(
        (decomposition(9 * a**3, "fp64") + products(2 * a**3, "fp32") for a in (m, n)), Work()
    )
    step = products(2 * 2 * m * n * (m + n), "fp32") + roots * (1 / period)
    return OptimizerWork(step, roots * (period - 1))


def _muon(settings: MuonSettings, m: int, n: int, *_: Any) -> OptimizerWork:
    short, long = sorted((m, n))
    return OptimizerWork(products(4 * short**2 * long + 2 * short**3, "bf16") * settings.ns_steps)


def _spectral(_: SpectralSettings, m: int, n: int, *__: Any) -> OptimizerWork:
    return OptimizerWork(_svd(m, n) + products(2 * m * n * min(m, n), "fp32"))


_MATRIX_RULES: dict[type[Component], Callable[..., OptimizerWork]] = {
    SoapSettings: _soap,
    KLShampooSettings: _kl_shampoo,
    ShampooSettings: _shampoo,
    MuonSettings: _muon,
    SpectralSettings: _spectral,
}
