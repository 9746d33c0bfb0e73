"""A whole sweep's GPU time, part by part."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from search_spaces.loading.cells import Cell, Sweep
from search_spaces.planning.gpu_time.losses import sides_of
from search_spaces.planning.gpu_time.search import requests_cost, search_cost
from search_spaces.planning.gpu_time.tasks import task_work
from search_spaces.planning.gpu_time.training import Training
from search_spaces.planning.gpu_time.trial import (
    scoring_decoder,
    scoring_work,
    training_decoder,
    training_of,
)
from search_spaces.planning.gpu_time.work import NotCounted, Work
from search_spaces.planning.gpu_time.workloads import workload_of

_HOUR = 3600


@dataclass
class GpuTime:
    """Hours on one H100, summed over a trial's workers."""

    parts: dict[str, Work] = field(default_factory=lambda: defaultdict(Work))
    """What could be counted: training, the optimizers, scoring, the references, and each task."""
    cells: dict[str, float | None] = field(default_factory=dict)
    """By the cell's id, without what cells share. None if part of it was not counted."""
    not_counted: dict[str, None] = field(default_factory=dict)
    """What is missing and why, each once."""
    assumptions: dict[str, None] = field(default_factory=dict)
    _shared: set[Hashable] = field(default_factory=set)

    @property
    def hours(self) -> float | None:
        """None unless everything was counted."""
        return None if self.not_counted else sum(self.hours_by_part.values())

    @property
    def hours_by_part(self) -> dict[str, float]:
        return {name: work.seconds / _HOUR for name, work in self.parts.items()}

    def add_cell(self, cell: Cell) -> None:
        self.cells[cell.id] = 0.0
        with self._counting(cell, "trials"):
            self._add_trials(cell)
        for name, task in cell.settings.tasks.items():
            with self._counting(cell, name):
                work = task_work(task, cell.settings, scoring_decoder(cell))
                references = _references(cell) if task.on_references else []
                self._add(cell, name, work * cell.planned_task_runs(name))
                for reference in references:
                    self._add_once((reference, task.model_dump_json()), name, work)

    def _add_trials(self, cell: Cell) -> None:
        training, scoring, cost = training_of(cell), scoring_work(cell), search_cost(cell)
        if (workload := workload_of(cell.settings.benchmark)).requests > 1:
            cost = requests_cost(cell, workload.requests, workload.restart)
            self._add(cell, "training", _later_reference_passes(cell, training) * cost.trials)
        steps, updates = cost.epochs * training.steps_per_epoch, training.updates
        self._add(cell, "training", training.epoch_passes() * cost.epochs)
        self._add(cell, "optimizers", updates.step * steps + updates.start * cost.trials)
        self._add(cell, "scoring", scoring * cost.scorings)
        self.assumptions[workload.assumption] = None
        references = _references(cell)
        key = references[0], *training.sides, training.last_block
        self._add_once(key, "references", training.reference_passes())
        for reference in references:
            self._add_once(reference, "references", scoring + _finetuning(cell, reference[0]))

    def _add(self, cell: Cell, part: str, work: Work) -> None:
        self.parts[part] += work
        if (hours := self.cells[cell.id]) is not None:
            self.cells[cell.id] = hours + work.seconds / _HOUR

    def _add_once(self, key: Hashable, part: str, work: Work) -> None:
        if (part, key) not in self._shared:
            self._shared.add((part, key))
            self.parts[part] += work

    @contextmanager
    def _counting(self, cell: Cell, what: str) -> Iterator[None]:
        try:
            yield
        except NotCounted as reason:
            self.cells[cell.id] = None
            self.not_counted[f"{what}: {reason}"] = None


def gpu_time(sweep: Sweep) -> GpuTime:
    """A cell with `train.device: cpu` takes none."""
    time = GpuTime()
    for cell in sweep.cells:
        if cell.settings.train.device == "cpu":
            time.cells[cell.id] = 0.0
        else:
            time.add_cell(cell)
    if count := round(sum(work.decompositions for work in time.parts.values())):
        note = f"{count:,} matrix decompositions run as fast as products, which is optimistic"
        time.assumptions[note] = None
    return time


def _later_reference_passes(cell: Cell, training: Training) -> Work:
    """Each request but the first starts from a model that no other trial has. The mean for one."""
    workload = workload_of(cell.settings.benchmark)
    share = 1 / workload.requests
    one = replace(workload, forget=workload.forget.take(workload.forget.count * share))
    passes = replace(training, sides=sides_of(cell.settings.method, one)).reference_passes()
    return Work() if workload.restart else passes * (1 - share)


def _references(cell: Cell) -> list[tuple[str, str, str, str]]:
    """Original and any Retrain, each as its role and what else decides which cells share it."""
    settings = cell.settings
    model, benchmark, precision = (
        settings.model,
        settings.benchmark,
        scoring_decoder(cell).precision,
    )
    has_retrain = model.retrain or (model.base and workload_of(benchmark).needs_retrain)
    roles = ["original", "retrain"] if has_retrain else ["original"]
    return [(r, model.model_dump_json(), benchmark.model_dump_json(), precision) for r in roles]


def _finetuning(cell: Cell, role: str) -> Work:
    """Building a reference model from `model.base`, unless it is given."""
    settings, workload = cell.settings, workload_of(cell.settings.benchmark)
    if getattr(settings.model, role):
        return Work()
    count = workload.retain.count + workload.forget.count * (role == "original")
    rows, recipe = replace(workload.retain, count=count), settings.model.finetune
    decoder, train = training_decoder(cell), settings.train
    training = Training.finetune(decoder, rows, workload.prefix, train, recipe.batch_size)
    return training.epoch() * recipe.epochs
