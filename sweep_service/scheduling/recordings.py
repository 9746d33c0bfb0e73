"""Unpruned curves to replay, from a file of scores or from a finished run folder."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from search_spaces.cells import Label
from search_spaces.errors import BadInput
from search_spaces.model import Model
from search_spaces.sweep import CellSettings
from sweep_service.scheduling.standings import Standings
from trainables.data.rows import read_json_rows
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, History, Step

_PARTS_OF_AGG = ("mem", "priv", "util")


@dataclass(frozen=True)
class Run:
    steps: tuple[Step, ...]
    """One for each epoch that it survived."""
    diverged: bool
    """Whether it diverged in the epoch after those."""


@dataclass(frozen=True)
class Recording:
    cell: CellRecord
    runs: dict[float, Run]
    """By learning rate."""


class _Row(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")
    lr: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    epoch: Annotated[int, Field(ge=1, le=100_000)]
    lr_sum: Annotated[float, Field(ge=0, allow_inf_nan=False)]
    agg: float | None

    @property
    def further(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def score(self) -> float | None:
        return self.agg if self.agg is not None and math.isfinite(self.agg) else None


def read_recordings(source: str) -> list[Recording]:
    if "://" in source or Path(source).is_dir():
        return _from_folder(RunFolder(source))
    return _CurvesFile(Path(source)).recordings()


class _CurvesFile:
    """Rows are known by their index, so that an error can name the line."""

    def __init__(self, path: Path) -> None:
        self._path, self._rows = path, read_json_rows(path, _Row)

    def recordings(self) -> list[Recording]:
        keys = self._axes()
        cells: dict[tuple[Label, ...], dict[float, dict[int, int]]] = {}
        for index, row in enumerate(self._rows):
            labels = tuple(self._label(index, key) for key in keys)
            curve = cells.setdefault(labels, {}).setdefault(row.lr, {})
            if curve.setdefault(row.epoch, index) != index:
                raise self._refusal(
                    index,
                    f"it repeats the cell, rate and epoch of {self._place(curve[row.epoch])}; "
                    "remove one, or add a column that tells their cells apart",
                )
        return [
            self._recording(f"cell{number}", dict(zip(keys, labels, strict=True)), curves)
            for number, (labels, curves) in enumerate(cells.items())
        ]

    def _axes(self) -> list[str]:
        """The further columns, but for measurements: numbers that no other epoch shares."""
        epochs: dict[str, dict[float, set[int]]] = {}
        for row in self._rows:
            for key, value in row.further.items():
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
        further = self._rows[index].further
        if key not in further:
            raise self._refusal(index, f"the column '{key}' is missing; other rows have it")
        if isinstance(further[key], list | dict):
            raise self._refusal(index, f"column '{key}' names a cell, so it must be one value")
        return further[key]

    def _recording(
        self, name: str, axes: dict[str, Label], curves: dict[float, dict[int, int]]
    ) -> Recording:
        first, *others = (index for curve in curves.values() for index in curve.values())
        if not others and len(self._rows) > 1:
            raise self._refusal(first, f"no other row is of the cell {axes}; check its spelling")
        total = max(map(max, curves.values()))
        whole = [self._rows[curve[total]] for curve in curves.values() if total in curve]
        # A live trial knows where its schedule ends, even if it diverges before it gets there.
        sums = {lr: lr * whole[0].lr_sum / whole[0].lr for lr in curves}
        sums |= {row.lr: row.lr_sum for row in whole}
        cell = CellRecord(
            id=name,
            axes=axes,
            settings=CellSettings(model=Model(original=str(self._path))),
            base=None,
            references={},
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

    def _run(self, indices: Sequence[int], total: int, final_lr_sum: float) -> Run:
        rows = [self._rows[index] for index in indices]
        for index, before, row in zip(indices[1:], rows, rows[1:], strict=False):
            if row.lr_sum < before.lr_sum:
                cause = f"lr_sum falls from {before.lr_sum:g} to {row.lr_sum:g}"
                raise self._refusal(index, f"{cause}; it must add up the rates of all steps so far")
        diverged = rows[-1].score is None
        if not diverged and rows[-1].epoch < total:
            raise self._refusal(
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
        return Run(tuple(steps), diverged)

    def _refusal(self, index: int, cause: str) -> BadInput:
        return BadInput(f"{self._path}, {self._place(index)}: {cause}")

    def _place(self, index: int) -> str:
        text = self._path.read_text(encoding="utf-8-sig")
        if text.lstrip().startswith("["):
            return f"row {index}"
        numbers = [number for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        return f"line {numbers[index]}"


def _from_folder(folder: RunFolder) -> list[Recording]:
    cells, histories = folder.manifest.cells, folder.histories().values()
    return [
        _from_trials(cell, Standings(cell, histories).searches, f"{folder.files.url}: {cell.title}")
        for cell in cells
    ]


def _from_trials(cell: CellRecord, searches: Sequence[History], where: str) -> Recording:
    search = cell.settings.search
    if search.space or search.lr is None:
        raise BadInput(f"{where} is not a search of rates alone, so it has no curves to replay")
    for each in searches:
        if each.state == "pruned":
            raise BadInput(
                f"{where}: trial {each.trial.id} was pruned, so its final score is unknown; "
                "record the sweep with search.pruning=none"
            )
    ended = [each for each in searches if each.state in ("completed", "diverged")]
    if len(ended) < (planned := max(search.size, len(searches))):
        raise BadInput(
            f"{where} is not finished: {len(ended)} of its {planned} search trials have run to "
            "their end; run the sweep again to finish it"
        )
    runs = {each.trial.lr or 0.0: Run(each.steps, each.state == "diverged") for each in ended}
    return Recording(cell, runs)
