"""A short try of a cell on its real model and rows, for `sweep doctor --gpu`. It keeps nothing."""

import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial

import torch

from trainables.benchmarks.factory import open_benchmark
from trainables.distributed import World
from trainables.engines.base import Engine, MicroBatchLoss
from trainables.engines.factory import build_engine
from trainables.errors import Diverged
from trainables.interfaces import all_finite
from trainables.method import Context
from trainables.methods.factory import build_method
from trainables.modeling.long_documents import split_episode
from trainables.modeling.model_cache import ModelCache
from trainables.modeling.trainable_weights import prepare_for_training
from trainables.runtime.heartbeat import Heartbeat
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord
from trainables.training.scored_model import scored_predictor

# The first step makes the optimizer's state, so only the second has a trial's memory and speed.
_STEPS = 2


@dataclass(frozen=True)
class ProbeResult:
    device: str
    """The card's name, or `CPU`."""
    step_seconds: float | None
    """None if the method took no step with the trial's optimizer."""
    score_seconds: float
    peak_bytes: int
    """The most that any rank held."""
    device_bytes: int | None


def probe_cell(cell: CellRecord, models: ModelCache) -> ProbeResult:
    """Train at the cell's lowest rate as far as a second step, and score the first episode.

    All ranks call it together. Where Original is yet to be fine-tuned, its base stands in.
    """
    settings, device, world = cell.trial_settings({}), models.device, World.current()
    train, lr = settings.train, cell.settings.search.grid()[0] or 0.0
    original, benchmark = cell.references["original"].model, open_benchmark(settings.benchmark)
    start = cell.base if original.built_by and cell.base else original
    with ExitStack() as stack:
        scratch = RunFolder(stack.enter_context(tempfile.TemporaryDirectory()))
        heartbeat = Heartbeat(scratch.trial("probe"), 60 * train.stall_minutes, device)
        bf16, template = train.uses_bf16(device.type == "cuda"), settings.model.template
        model = models.load(start, template, bf16, True, for_adapter=bool(train.lora))
        timer = _StepTimer(partial(build_engine, model, settings, lr, world), device)
        context = Context(model, train, lr, 0, world, timer.build, optimizer=settings.optimizer)
        stack.enter_context(prepare_for_training(model.module, train, seed=0))
        method = stack.enter_context(closing(build_method(settings.method, context)))

        episode = split_episode(benchmark.episodes()[0], model.chat, model.window)
        method.begin(episode)
        timer.is_stopping = True
        units = method.count_units(train, episode, settings.method.arguments)
        with suppress(_EnoughSteps):
            for _ in range(min(units, _STEPS)):
                if method.advance().stop_reason:
                    break
        step_seconds, started = timer.seconds[-1] if timer.seconds else None, _now(device)
        timer.is_stopping = False  # A benchmark may train while it scores.
        with scored_predictor(method) as predictor:
            if not all_finite(benchmark.score(predictor, 0)):
                raise Diverged("a score is not finite")
        score_seconds, peak = _now(device) - started, max(world.gather(heartbeat.peak_bytes()))
    card = torch.cuda.get_device_properties(device) if device.type == "cuda" else None
    name, size = (card.name, card.total_memory) if card else ("CPU", None)
    return ProbeResult(name, step_seconds, score_seconds, peak, size)


class _EnoughSteps(Exception):
    """Ends a method's unit, which may be an epoch of hours."""


class _StepTimer:
    """Builds engines whose steps are timed. While `is_stopping`, the second raises as it ends."""

    def __init__(self, build: Callable[[], Engine], device: torch.device) -> None:
        self._build, self._device = build, device
        self.seconds: list[float] = []
        self.is_stopping = False

    def build(self) -> Engine:
        engine = self._build()
        engine.step = partial(self._step, engine.step)  # type: ignore[method-assign]
        return engine

    def _step(
        self, step: Callable[..., float], losses: Sequence[MicroBatchLoss], lr: float
    ) -> float:
        started = _now(self._device)
        norm = step(losses, lr)
        self.seconds.append(_now(self._device) - started)
        if self.is_stopping and len(self.seconds) >= _STEPS:
            raise _EnoughSteps
        return norm


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.monotonic()
