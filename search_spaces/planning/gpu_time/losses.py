"""What each built-in loss runs the model on, which decides the work of its step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from search_spaces.planning.gpu_time.work import NotCounted
from search_spaces.planning.gpu_time.workloads import Rows, Workload
from search_spaces.schema.components import Component
from search_spaces.schema.methods.losses.base import RetainSettings
from search_spaces.schema.methods.losses.ceu import CeuSettings
from search_spaces.schema.methods.losses.dpo import DpoSettings
from search_spaces.schema.methods.losses.finetune import FinetuneSettings
from search_spaces.schema.methods.losses.grad_ascent import GradAscentSettings
from search_spaces.schema.methods.losses.grad_diff import GradDiffSettings
from search_spaces.schema.methods.losses.jensun import JensUnSettings
from search_spaces.schema.methods.losses.npo import NpoSettings
from search_spaces.schema.methods.losses.npo_sam import NpoSamSettings
from search_spaces.schema.methods.losses.pdu import PduSettings
from search_spaces.schema.methods.losses.rmu import RmuSettings
from search_spaces.schema.methods.losses.satimp import SatImpSettings
from search_spaces.schema.methods.losses.simnpo import SimNpoSettings
from search_spaces.schema.methods.losses.undial import UndialSettings
from search_spaces.schema.methods.losses.wga import WgaSettings

_REFUSAL_TOKENS = 8


@dataclass(frozen=True)
class Side:
    """One of a loss's arguments. An epoch covers the first."""

    rows: Rows
    head_passes: int = 2
    """Forward passes of the head. Log-probabilities are computed again for the backward pass."""
    has_reference: bool = False
    """Whether the starting model is run on these rows, once for the sweep."""
    apart: bool = False
    """Whether these rows have a pass of their own, which shares no prefix with another side."""


def sides_of(method: Component, workload: Workload) -> list[Side]:
    if not (describe := LOSSES.get(type(method))):
        raise NotCounted(f"the steps of {method.name} are not known without running it")
    return describe(method, workload.forget, workload.retain)


def _retained(settings: RetainSettings, rows: Rows) -> Side:
    """A divergence runs the starting model's head too, each time that it runs the model's."""
    return Side(rows, 4, has_reference=True) if settings.retains_by_divergence else Side(rows)


def _both(settings: RetainSettings, forget: Rows, retain: Rows) -> list[Side]:
    return [Side(forget), _retained(settings, retain)]


def _npo(settings: RetainSettings, forget: Rows, retain: Rows) -> list[Side]:
    return [Side(forget, has_reference=True), _retained(settings, retain)]


def _npo_sam(settings: NpoSamSettings, forget: Rows, retain: Rows) -> list[Side]:
    return [replace(side, apart=True) for side in (*_npo(settings, forget, retain), Side(forget))]


def _dpo(settings: DpoSettings, forget: Rows, retain: Rows) -> list[Side]:
    refusal = replace(forget, prompt=0, labels=_REFUSAL_TOKENS)  # It shares its question.
    return [
        Side(forget, has_reference=True),
        _retained(settings, retain),
        Side(refusal, has_reference=True),
    ]


def _rmu(settings: RmuSettings, forget: Rows, retain: Rows) -> list[Side]:
    """It also reads the hidden state of the last token, which predicts nothing."""
    forget, retain = (replace(rows, prompt=rows.prompt + 1) for rows in (forget, retain))
    if settings.retain_loss == "hidden":
        return [Side(forget, 0), Side(retain, 0, has_reference=True)]
    return [Side(forget, 0), _retained(settings, retain)]


def _undial(settings: UndialSettings, forget: Rows, retain: Rows) -> list[Side]:
    """Its second pass of the head gives the starting model's logits."""
    return [Side(forget, has_reference=True), *[_retained(settings, retain)] * bool(settings.alpha)]


LOSSES: dict[type[Component], Callable[[Any, Rows, Rows], list[Side]]] = {
    **dict.fromkeys((GradDiffSettings, SimNpoSettings, SatImpSettings, WgaSettings), _both),
    NpoSettings: _npo,
    NpoSamSettings: _npo_sam,
    JensUnSettings: _both,
    GradAscentSettings: lambda _, forget, __: [Side(forget)],
    FinetuneSettings: lambda _, __, retain: [Side(retain)],
    CeuSettings: lambda _, forget, __: [Side(forget, 1)],
    PduSettings: lambda settings, forget, retain: [Side(forget, 1), _retained(settings, retain)],
    DpoSettings: _dpo,
    RmuSettings: _rmu,
    UndialSettings: _undial,
}
