"""The run folder as nested MLflow runs: sweep → cell → trial. A repeated record is harmless."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from search_spaces.documents import leaves
from sweep_service.reporting.results import CellResult, Results
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, History

_STATUS = {"completed": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
_SWEEP = "sweep"
# MLflow's limits on one request and on one value.
_METRICS, _PARAMS, _CHARACTERS = 800, 90, 5000


class Mirror:
    def __init__(self, folder: RunFolder, uri: str, experiment: str) -> None:
        self._folder, self._manifest, self._client = folder, folder.manifest, MlflowClient(uri)
        if found := self._client.get_experiment_by_name(experiment):
            self._experiment = found.experiment_id
        else:
            # A database would otherwise put artifacts in ./mlruns.
            artifacts = None if uri.startswith("http") else folder.files.local("artifacts").as_uri()
            kind = {"mlflow.experimentKind": "custom_model_development"}
            self._experiment = self._client.create_experiment(experiment, artifacts, kind)
        self._runs = self._existing_runs()
        self._shown: dict[str, int] = {}

    def show(self, history: History) -> None:
        trial, cell = history.trial, self._folder.cells[history.trial.cell]
        name = f"{trial.role} ({trial.stage})" if trial.role else _trial_name(cell, history)
        params: dict[str, Any] = {"lr": trial.lr, "seed": trial.seed}
        tags: dict[str, Any] = {
            "level": "reference" if trial.role else "trial",
            "stage": trial.stage,
        }
        if trial.id not in self._shown and not trial.role:
            params |= leaves(cell.trial_settings(trial.sampled).model_dump(mode="json"))
            tags |= _axis_tags(cell)
        parent = self._sweep_run() if trial.role else self._cell_run(cell)
        run = self._run(trial.id, name, parent, trial.created, [cell], tags, params)
        points = [
            (key, value, step.time, step.done)
            for step in history.steps[self._shown.get(trial.id, 0) :]
            for key, value in (step.logged | (step.metrics or {})).items()
        ]
        outcome = history.outcome
        self._log(run, points, {"state": history.state, "stop_reason": outcome and outcome.reason})
        if outcome:
            self._client.set_terminated(run, _STATUS[outcome.state], _milliseconds(outcome.time))
        elif trial.id not in self._shown or history.attempts > 1:
            self._client.update_run(run, "RUNNING")
        self._shown[trial.id] = len(history.steps)

    def conclude(self) -> None:
        """Put each winner's means on its cell's run, and end the runs that hold others."""
        results = Results(self._folder)
        for result in results.cells:
            self._show_winner(result)
        for history in results.histories.values():
            if history.outcome is None and history.trial.id in self._runs:
                self._log(self._runs[history.trial.id], [], {"state": "paused"})
                self._client.set_terminated(self._runs[history.trial.id], "KILLED")
        status = {"completed": "FINISHED", "failed": "FAILED"}.get(results.outcome or "", "KILLED")
        self._client.set_terminated(self._sweep_run(), status)

    def _show_winner(self, result: CellResult) -> None:
        run = self._cell_run(result.cell)
        if result.winner and result.finished:
            time = max(each.steps[-1].time for each in result.winner.completed)
            values = {key: spread.mean for key, spread in result.metrics.items()}
            values |= {"best_lr": result.lr} if result.lr else {}
            points = [(key, value, time, 0) for key, value in values.items()]
            self._log(run, points, {"winner": result.winner.search.trial.id})
        self._client.set_terminated(run, "FINISHED" if result.finished else "KILLED")

    def _sweep_run(self) -> str:
        manifest = self._manifest
        params = {f"version.{name}": value for name, value in manifest.versions.items()}
        tags = {"level": "sweep", "folder": self._folder.files.url}
        return self._run(
            _SWEEP, manifest.name, None, manifest.created, manifest.cells, tags, params
        )

    def _cell_run(self, cell: CellRecord) -> str:
        if known := self._runs.get(f"cell/{cell.id}"):
            return known
        params = dict(leaves(cell.settings.model_dump(mode="json")))
        tags, parent = {"level": "cell"} | _axis_tags(cell), self._sweep_run()
        return self._run(
            f"cell/{cell.id}", cell.title, parent, self._manifest.created, [cell], tags, params
        )

    def _run(
        self,
        key: str,
        name: str,
        parent: str | None,
        start: float,
        cells: Sequence[CellRecord],
        tags: Mapping[str, Any],
        params: Mapping[str, Any],
    ) -> str:
        """The run for `key`, made if there is none."""
        if key in self._runs:
            return self._runs[key]
        reduced = "; ".join(dict.fromkeys(note for cell in cells for note in cell.reduced))
        own = {"sweep.id": self._manifest.id, "sweep.key": key, "mlflow.parentRunId": parent}
        own |= {"scores": "reduced" if reduced else "full", "reduced": reduced or None}
        run = self._client.create_run(
            self._experiment,
            _milliseconds(start),
            _as_text(own | dict(tags)),
            f"{name[:200]} [reduced]" if reduced else name[:200],
        ).info.run_id
        self._runs[key] = run
        pairs = [Param(*pair) for pair in _as_text(params).items()]
        for first in range(0, len(pairs), _PARAMS):
            self._client.log_batch(run, params=pairs[first : first + _PARAMS])
        return run

    def _log(
        self, run: str, points: list[tuple[str, float, float, int]], tags: Mapping[str, Any]
    ) -> None:
        # With the records' own times, a point that is sent again collapses into the first.
        metrics = [
            Metric(_key(k), value, _milliseconds(time), step) for k, value, time, step in points
        ]
        labels = [RunTag(*pair) for pair in _as_text(tags).items()]
        for first in range(0, len(metrics) or 1, _METRICS):
            self._client.log_batch(run, metrics[first : first + _METRICS], tags=labels)

    def _existing_runs(self) -> dict[str, str]:
        runs: dict[str, str] = {}
        token = None
        while True:
            query = f"tags.`sweep.id` = '{self._manifest.id}'"
            page = self._client.search_runs([self._experiment], query, page_token=token)
            runs |= {run.data.tags["sweep.key"]: run.info.run_id for run in page}
            if not (token := page.token):
                return runs


def _trial_name(cell: CellRecord, history: History) -> str:
    rate = f" lr={history.trial.lr:g}" if history.trial.lr else ""
    return f"{cell.title}{rate} seed={history.trial.seed}"


def _axis_tags(cell: CellRecord) -> dict[str, Any]:
    names = {"method": cell.settings.method.name, "optimizer": cell.settings.optimizer.name}
    return {"cell": cell.title, **names, **cell.axes}


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        _key(key): str(value)[:_CHARACTERS] for key, value in values.items() if value is not None
    }


def _key(name: str) -> str:
    return re.sub(r"[^\w\-. /]", "_", name)[:250]


def _milliseconds(time: float) -> int:
    return int(time * 1000)
