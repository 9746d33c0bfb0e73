"""Unpruned curves to replay, from a file of scores or from a finished run folder."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from search_spaces.errors import BadInput
from search_spaces.loading.cells import Label
from search_spaces.schema.model import Model
from search_spaces.schema.sweep import CellSettings
from sweep_service.scheduling.search.cell_search import CellSearch
from trainables.data.readers.json_files import json_records
from trainables.data.rows import required_columns, validate_rows
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, ModelSource, Reference, Step

_PARTS_OF_AGG = ("mem", "priv", "util")


@dataclass(frozen=True)
class RecordedRun:
    """One learning rate's whole, unpruned run."""

    steps: tuple[Step, ...]
    """One for each epoch that it survived."""
    diverged: bool
    """Whether it diverged in the epoch after those."""


@dataclass(frozen=True)
class Recording:
    """The runs of one cell."""

    cell: CellRecord
    runs: dict[float, RecordedRun]
    """By learning rate."""


class _Row(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")
    lr: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    epoch: Annotated[int, Field(ge=1, le=100_000)]
    lr_sum: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    agg: float | None

    @property
    def extra_columns(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def score(self) -> float | None:
        return self.agg if self.agg is not None and math.isfinite(self.agg) else None


def read_recordings(source: str) -> list[Recording]:
    if "://" in source or Path(source).is_dir():
        folder = RunFolder(source)
        cells, histories = folder.manifest.cells, folder.histories().values()
        return [_from_trials(CellSearch(cell, histories), folder.files.url) for cell in cells]
    return _CurvesFile(Path(source)).recordings()


class _CurvesFile:
    """A JSON or JSON Lines file with a row for each cell, learning rate and epoch.

    Rows are passed around by their index, so that an error can name the line.
    """

    def __init__(self, path: Path) -> None:
        records = list(json_records(path, [required_columns(_Row)]))
        self._path, self._rows = path, validate_rows(records, _Row, str(path))
        self._places = [place for place, _ in records]

    def recordings(self) -> list[Recording]:
        keys = self._axes()
        cells: dict[tuple[Label, ...], dict[float, dict[int, int]]] = {}
        for index, row in enumerate(self._rows):
            labels = tuple(self._label(index, key) for key in keys)
            curve = cells.setdefault(labels, {}).setdefault(row.lr, {})
            if curve.setdefault(row.epoch, index) != index:
                raise self._error(
                    index,
                    f"it repeats the cell, rate and epoch of {self._places[curve[row.epoch]]}; "
                    "remove one, or add a column that tells their cells apart",
                )
        return [
            self._recording(f"cell{number}", dict(zip(keys, labels, strict=True)), curves)
            for number, (labels, curves) in enumerate(cells.items())
        ]

    def _axes(self) -> list[str]:
        """The extra columns that say which cell a row belongs to.

        A column of measurements is not one. It is recognised by its numbers, most of which occur in
        one epoch only.
        """
        epochs: dict[str, dict[float, set[int]]] = {}
        for row in self._rows:
            for key, value in row.extra_columns.items():
                values = epochs.setdefault(key, defaultdict(set))
                if isinstance(value, int | float):
                    values[value].add(row.epoch)
        several = len({row.epoch for row in self._rows}) > 1
        return [
            key
            for key, values in epochs.items()
            if key not in _PARTS_OF_AGG
            and not (several and 2 * sum(len(seen) == 1 for seen in values.values()) > len(values))
        ]

    def _label(self, index: int, key: str) -> Label:
        columns = self._rows[index].extra_columns
        if key not in columns:
            raise self._error(index, f"the column '{key}' is missing; other rows have it")
        if isinstance(columns[key], list | dict):
            raise self._error(index, f"column '{key}' names a cell, so it must be one value")
        return columns[key]

    def _recording(
        self, name: str, axes: dict[str, Label], curves: dict[float, dict[int, int]]
    ) -> Recording:
        first, *others = (index for curve in curves.values() for index in curve.values())
        if not others and len(self._rows) > 1:
            raise self._error(first, f"no other row is of the cell {axes}; check its spelling")
        total = max(map(max, curves.values()))
        finished = [self._rows[curve[total]] for curve in curves.values() if total in curve]
        # A live trial knows where its schedule ends, even if it diverges before it gets there.
        sums = {lr: lr * finished[0].lr_sum / finished[0].lr for lr in curves}
        sums |= {row.lr: row.lr_sum for row in finished}
        original = ModelSource(name=str(self._path), digest="")
        cell = CellRecord(
            id=name,
            axes=axes,
            settings=CellSettings(model=Model(original=str(self._path))),
            base=None,
            references={"original": Reference(model=original, scored_by="original")},
            data={},
            reduced=(),
            metric="agg",
            mode="max",
            headline=("agg",),
            unit="epoch",
            total=total,
            prunable=True,
        )
        runs = {
            lr: self._run([curve[epoch] for epoch in sorted(curve)], total, sums[lr])
            for lr, curve in curves.items()
        }
        return Recording(cell, runs)

    def _run(self, indices: Sequence[int], total: int, final_lr_sum: float) -> RecordedRun:
        rows = [self._rows[index] for index in indices]
        for index, before, row in zip(indices[1:], rows, rows[1:], strict=False):
            if row.lr_sum < before.lr_sum:
                cause = f"lr_sum falls from {before.lr_sum:g} to {row.lr_sum:g}"
                raise self._error(index, f"{cause}; it must add up the rates of all steps so far")
        diverged = rows[-1].score is None
        if not diverged and rows[-1].epoch < total:
            raise self._error(
                indices[-1],
                f"rate {rows[-1].lr:g} has no final score: it ends at epoch {rows[-1].epoch}, and "
                f"its cell at {total}; add that epoch, with a null score if the run diverged",
            )
        scored = {row.epoch: (row.lr_sum, row.score) for row in rows if row.score is not None}
        # A run does not come back from diverging, so a null before a score is only a gap.
        nulls = (row.epoch for row in rows if row.epoch > max(scored, default=0))
        steps: list[Step] = []
        for done in range(1, next(nulls, total + 1)):
            lr_sum, score = scored.get(done, (steps[-1].lr_sum if steps else 0.0, None))
            steps.append(
                Step(
                    done=done,
                    lr_sum=lr_sum,
                    final_lr_sum=final_lr_sum,
                    metrics=None if score is None else {"agg": score},
                    last=done == total,
                )
            )
        return RecordedRun(tuple(steps), diverged)

    def _error(self, index: int, cause: str) -> BadInput:
        return BadInput(f"{self._path}, {self._places[index]}: {cause}")


def _from_trials(stored: CellSearch, url: str) -> Recording:
    cell, searches, is_finished = stored.cell, stored.ranking.searches, stored.is_finished
    search, where = cell.settings.search, f"{url}: {cell.title}"
    if search.keep or search.epoch == "best":
        raise BadInput(f"{where} chooses by search.keep or search.epoch, which a replay does not")
    if search.space or search.lr is None:
        raise BadInput(f"{where} is not a search of rates alone, so it has no curves to replay")
    for run in searches:
        if run.state == "pruned":
            raise BadInput(
                f"{where}: trial {run.trial.id} was pruned, so its final score is unknown; "
                "record the sweep with search.pruning=none"
            )
    ended = [run for run in searches if run.state in ("completed", "diverged")]
    planned = max(len(searches), 0 if is_finished else search.size)
    if len(ended) < planned:
        raise BadInput(
            f"{where} is not finished: {len(ended)} of its {planned} search trials have run to "
            "their end; run the sweep again to finish it"
        )
    runs = {run.trial.lr or 0.0: RecordedRun(run.steps, run.state == "diverged") for run in ended}
    return Recording(cell, runs)
