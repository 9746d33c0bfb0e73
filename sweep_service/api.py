"""Sweeps from Python: run or open one, read its results, load a winner."""

import math
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from search_spaces.errors import BadInput
from search_spaces.loading.cells import Cell
from sweep_service.reporting.analysis.earlier_versions import earlier_results
from sweep_service.reporting.analysis.recovery import recovery_entries
from sweep_service.reporting.analysis.results import CellGroup, CellResult, MeanStd, Results
from sweep_service.reporting.analysis.warnings import merged_warnings
from sweep_service.reporting.live.status import sweep_state
from sweep_service.run.export.write import select_weights, trial_model
from sweep_service.run.trying.result import TrialResult
from trainables.store.folder import RunFolder
from trainables.store.lease import live_lease

__all__ = [
    "BadInput",
    "SweepRun",
    "TrialResult",
    "compare_sweeps",
    "open_sweep",
    "run_sweep",
    "try_trial",
]

PathLike = str | os.PathLike[str]


class SweepRun:
    """The results of a sweep in a run folder, whether it has finished or not.

    Every call reads the folder again, so one object can follow a sweep that is running.

        run = open_sweep("runs/smoke")
        print(run.state, run.results())
        model, tokenizer = run.load_winner()
    """

    def __init__(self, path: PathLike) -> None:
        self.path = RunFolder(os.fspath(path)).files.url
        self._name = self._folder.manifest.name

    def __repr__(self) -> str:
        return f"<sweep {self._name!r} in {self.path!r}>"

    @property
    def state(self) -> str:
        """`running`, `interrupted`, `completed` or `failed`."""
        folder = self._folder
        return sweep_state(Results(folder), live=live_lease(folder.files) is not None)

    @property
    def warnings(self) -> list[str]:
        """The warnings that the report shows."""
        return merged_warnings(Results(self._folder))

    def results(self) -> pd.DataFrame:
        """The report's main table: a row for each cell's winner, and for Original and Retrain.

        Each metric has a column with its mean over seeds, and one ending in `_std`. Only rows of
        the same `group` were scored in the same way.
        """
        return _winners_frame(Results(self._folder).groups)

    def recovery(self) -> pd.DataFrame:
        """The report's table of recovery: a row for each cell and attack, and for its worst case.

        `low` and `high` end the 95% interval. Where `recovery` is absent, `why_not` says why.
        """
        rows = [
            {"cell": result.cell.title} | entry
            for result in Results(self._folder).cells
            for entry in recovery_entries(result.recoveries)
        ]
        return _frame(rows, ["cell", "attack", "recovery", "low", "high", "why_not"])

    def earlier_results(self) -> pd.DataFrame:
        """As `results`, a row for each `version` that a cell had before its code was edited."""
        rows = [
            {"cell": result.cell.title, "version": result.cell.version} | _winner_columns(result)
            for result in earlier_results(self._folder)
        ]
        return _frame(rows, ["cell", "version", "finished", "reduced", "lr", "seeds"])

    def steps(self) -> pd.DataFrame:
        """A row for each epoch of every trial and task, with what it logged and scored."""
        results, rows = Results(self._folder), []
        titles = {cell.id: cell.title for cell in results.manifest.cells}
        for history in (results.histories | results.tasks).values():
            trial = history.trial
            columns = trial.model_dump(include={"stage", "task", "lr", "seed"}) | trial.sampled
            columns |= {"cell": trial.role.title() if trial.role else titles[trial.cell]}
            columns |= {"trial": trial.id, "state": history.state}
            rows += [
                {f"logged_{key}" if key in columns else key: v for key, v in step.logged.items()}
                | (step.metrics or {})
                | columns
                | {"step": step.position}
                for step in history.steps
            ]
        return _frame(rows, ["cell", "trial", "stage", "task", "state", "lr", "seed", "step"])

    def load_winner(self, cell: str | None = None, seed: int | None = None) -> tuple[Any, Any]:
        """A transformers model, on the CPU and with any adapter merged, and its tokenizer.

        By default, the best cell's winner at the seed that was searched on.
        """
        folder = self._folder
        try:
            selected = select_weights(folder, cell, seed, step=None)
        except BadInput as error:
            raise BadInput(re.sub(r"--(cell|seed)\b", r"`\1`", str(error))) from None
        return trial_model(folder, selected).load()

    @property
    def _folder(self) -> RunFolder:
        return RunFolder(self.path)


def open_sweep(path: PathLike) -> SweepRun:
    """Open the run folder at `path`, which is local or an `s3://` address."""
    return SweepRun(path)


def compare_sweeps(*paths: PathLike, out: PathLike) -> pd.DataFrame:
    """Write one report on several sweeps to `out/report/`, as `sweep compare` does.

        table = compare_sweeps("runs/baselines", "runs/mine", out="comparison")

    Return its main table, as `SweepRun.results` does, with the further column `sweep`. Sweeps that
    were scored differently raise `BadInput`.
    """
    from sweep_service.reporting.comparison import write_comparison  # Imports matplotlib.

    folders = [os.fspath(path) for path in paths]
    return _winners_frame(write_comparison(folders, os.fspath(out)).groups)


def run_sweep(
    spec: PathLike,
    *overrides: str,
    out: PathLike,
    address: str | None = None,
    rerun_changed: bool = False,
    drop_cells: bool = False,
) -> SweepRun:
    """Run a preset or sweep file, as `sweep run` does, and return its results.

        run = run_sweep("smoke", "train.epochs=2", out="runs/smoke")

    It runs in a process of its own, since Ray takes over signals and the environment. `address`
    names a Ray cluster to join. Bad input raises `BadInput`, but a failed trial raises nothing: see
    the result's `state` and `warnings`. With `rerun_changed`, cells whose plug-ins were edited run
    again. With `drop_cells`, stored cells that the sweep no longer names are dropped.
    """
    options = [f"--out={os.fspath(out)}", "--json", *([f"--address={address}"] if address else [])]
    options += ["--rerun-changed"] * rerun_changed + ["--drop-cells"] * drop_cells
    command = [sys.executable, "-m", "sweep_service", "run", *options, "--"]
    words = [*command, os.fspath(spec), *overrides]
    for word in words:
        if "\0" in word:
            raise BadInput(f"{word!r} holds a NUL character; remove it")
    code, reported, log = _run_streaming(words)
    if code == 2:
        raise BadInput(log.partition("Error: ")[2].strip())
    if not reported:
        raise RuntimeError(f"the sweep stopped with exit code {code}:\n{log[-2000:]}")
    return SweepRun(out)


def try_trial(
    spec: PathLike,
    *overrides: str,
    cell: str | None = None,
    lr: float | None = None,
    steps: int | None = None,
    show_tokens: bool = False,
) -> TrialResult:
    """Run one trial in this process, as `sweep try` does, and print its steps and scores.

        result = try_trial("mine.yaml", cell="unlikelihood", lr=1e-4, steps=5)
        print(result.logged[-1]["loss"], result.metrics)

    Each call reads the plug-ins from their files again. An error in the trial is not caught.
    """
    from sweep_service.run.trying import trial  # Imports torch.

    return trial.try_trial(os.fspath(spec), overrides, cell, lr, steps, show_tokens)


def _run_streaming(command: Sequence[str]) -> tuple[int, bool, str]:
    """The exit code, whether a report was printed, and the log, which a notebook sees live."""
    log = []
    with tempfile.TemporaryFile() as report:
        process = subprocess.Popen(
            command, stdout=report, stderr=subprocess.PIPE, text=True, start_new_session=True
        )
        try:
            for line in process.stderr or ():
                log.append(line)
                with suppress(OSError):  # Nobody reads it any more.
                    sys.stderr.write(line)
        except BaseException:
            process.terminate()
            raise
        finally:
            process.communicate()
        return process.returncode, report.tell() > 0, "".join(log)


def _winners_frame(groups: Sequence[CellGroup]) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for number, group in enumerate(groups):
        for role, metrics in group.references.items():
            shared = {"group": number, "reduced": bool(group.first_cell.reduced)}
            rows.append({"cell": role.title(), "finished": bool(metrics)} | shared | metrics)
        for result in group.cells:
            row = {"cell": result.cell.title, **_axes(result.cell), "group": number}
            rows.append(row | _winner_columns(result))
    axes = (axis for group in groups for r in group.cells for axis in _axes(r.cell))
    return _frame(rows, ["cell", *axes, "group", "finished", "reduced", "lr", "seeds"])


def _winner_columns(result: CellResult) -> dict[str, Any]:
    row: dict[str, Any] = {"finished": result.finished, "reduced": bool(result.cell.reduced)}
    row |= {"lr": result.lr, "seeds": len(result.runs), "lost_seeds": len(result.lost_seeds)}
    row |= {"no_better_than_original": result.no_better_than_original}
    return row | _metric_columns(result.metrics)


def _axes(cell: Cell) -> dict[str, Any]:
    return {"cells.seeds" if key == "seeds" else key: label for key, label in cell.axes.items()}


def _metric_columns(metrics: dict[str, MeanStd]) -> dict[str, float]:
    means = {key: score.mean for key, score in metrics.items()}
    stds = {f"{key}_std": score.std for key, score in metrics.items()}
    return means | {key: math.nan if std is None else std for key, std in stds.items()}


def _frame(rows: list[dict[str, Any]], first: Sequence[str]) -> pd.DataFrame:
    columns = dict.fromkeys([*first, *(key for row in rows for key in row)])
    return pd.DataFrame(rows, columns=list(columns))
