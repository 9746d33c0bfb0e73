"""The run folder as nested MLflow runs: sweep → cell → trial → task. Repeating is harmless."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunData, RunTag

from search_spaces.documents import leaves
from search_spaces.sweep import Tracking
from sweep_service.continuation import may_change
from sweep_service.privacy import shown_reason
from sweep_service.reporting.results import CellResult, Results, losses
from sweep_service.scheduling.downstream import is_current
from sweep_service.tracking.address import artifacts_in, talking_to, tracking_uri
from sweep_service.tracking.database import DATABASE
from trainables.store.addresses import scrubbed, with_credentials
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, History, Step, Trial

_STATUS = {"completed": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
_SWEEP, _SHOWN = "sweep", "sweep.shown"
# MLflow's limits on one request and on one value.
_METRICS, _PARAMS, _CHARACTERS = 800, 90, 5000


def check_store(uri: str) -> None:
    """A real query: a server that refuses this host's name still passes its health check."""
    with talking_to(uri):
        MlflowClient(uri).search_experiments(max_results=1)


class Mirror:
    def __init__(self, folder: RunFolder, tracking: Tracking) -> None:
        uri = tracking_uri(tracking, folder) or ""
        if uri and not tracking.uri and not folder.files.exists(DATABASE):
            Path(folder.files.full(DATABASE)).touch()  # SQLite would not let the group write.
        self._folder, self._manifest, self._client = folder, folder.manifest, MlflowClient(uri)
        experiment = tracking.experiment or self._manifest.name
        if found := self._client.get_experiment_by_name(experiment):
            self._experiment = found.experiment_id
        else:
            artifacts = None if uri.startswith("http") else artifacts_in(folder)
            kind = {"mlflow.experimentKind": "custom_model_development"}
            self._experiment = self._client.create_experiment(experiment, artifacts, kind)
        self._runs: dict[str, str] = {}
        self._found: dict[str, RunData] = {}
        """Of the runs that were there before, until they have been checked for what they lack."""
        self._shown: dict[str, str] = {}
        """For each trial, the attempts, steps and state that the store has."""
        self._read_store()

    def show(self, history: History) -> bool:
        """Send what the store lacks of a trial, and say whether it lacked anything."""
        trial = history.trial
        mark = f"{len(history.steps)} steps, {history.attempts} attempts, {history.state}"
        reason = shown_reason(self._manifest, history) if history.outcome else None
        is_finding = bool(trial.task) and history.state == "diverged"
        # So that what an earlier release, or an earlier setting, sent of these is replaced.
        withheld = history.outcome is not None and reason != history.outcome.reason
        mark += ", reason withheld" * withheld + ", a finding" * is_finding
        if (earlier := self._shown.get(trial.id, "0")) == mark:
            return False
        run = self._trial_run(history.trial, is_new=earlier == "0")
        points = [
            (key, value, step.time, step.position)
            for step in history.steps[int(earlier.partition(" ")[0]) :]
            for key, value in (step.logged | (step.metrics or {}) | _costs(step)).items()
        ]
        if outcome := history.outcome:
            status = "FINISHED" if is_finding else _STATUS[outcome.state]
            self._client.set_terminated(run, status, _milliseconds(outcome.time))
        elif history.attempts > 1:
            self._client.update_run(run, "RUNNING")
        reason = reason or ("" if history.attempts > 1 else None)
        self._log(run, points, {"state": history.state, "stop_reason": reason, _SHOWN: mark})
        self._shown[trial.id] = mark
        return True

    def conclude(self) -> None:
        """Put each winner's means on its cell's run, and end the runs that hold others."""
        results = Results(self._folder)
        for result in results.cells:
            self._show_winner(result)
        for history in self._folder.histories().values():
            if history.outcome is None and history.trial.id in self._runs:
                self._log(self._runs[history.trial.id], [], {"state": "paused"})
                self._client.set_terminated(self._runs[history.trial.id], "KILLED")
        status = {"completed": "FINISHED", "failed": "FAILED"}.get(results.outcome or "", "KILLED")
        self._client.set_terminated(self._sweep_run(), status)

    def _trial_run(self, trial: Trial, is_new: bool) -> str:
        cell = self._folder.cells[trial.cell]
        name = f"{trial.role} ({trial.stage})" if trial.role else _trial_name(cell, trial)
        params: dict[str, Any] = {"lr": trial.lr, "seed": trial.seed}
        level = "task" if trial.task else "reference" if trial.role else "trial"
        tags: dict[str, Any] = {"level": level, "stage": trial.stage, "task": trial.task}
        reduced = cell.reduced
        if trial.task and trial.subject:
            subject = self._folder.trial(trial.subject).record()
            parent = self._trial_run(subject, is_new=trial.subject not in self._shown)
            name, reduced = f"{trial.task} on {trial.role or name}", ()
            # The sweep file may have dropped or changed the task since.
            if is_current(trial, cell):
                reduced = cell.tasks[trial.task].reduced
                params |= leaves({trial.task: cell.settings.tasks[trial.task].model_dump()})
        else:
            parent = self._sweep_run() if trial.role else self._cell_run(cell)
        if is_new and trial.competes:
            params |= leaves(cell.trial_settings(trial.sampled).model_dump(mode="json"))
            tags |= _axis_tags(cell)
        return self._run(trial.id, name, parent, trial.created, reduced, tags, params)

    def _show_winner(self, result: CellResult) -> None:
        run = self._cell_run(result.cell)
        if result.winner and result.finished:
            ends = [each.outcome.time for each in result.lost if each.outcome]
            time = max(*ends, *(each.steps[-1].time for each in result.runs), 0)
            stored = self._client.get_run(run).data
            values = {key: spread.mean for key, spread in result.metrics.items()}
            if result.lost:
                # A metric cannot be deleted, so the means from before that seed are blanked.
                values = {k: math.nan for k, v in stored.metrics.items() if not math.isnan(v)}
            values |= {"best_lr": result.lr} if result.lr else {}
            points = [(key, value, time, len(result.winner.runs)) for key, value in values.items()]
            lost = losses(result.lost) or ("" if "lost_seeds" in stored.tags else None)
            self._log(run, points, {"winner": result.winner.search.trial.id, "lost_seeds": lost})
        self._client.set_terminated(run, "FINISHED" if result.finished else "KILLED")

    def _sweep_run(self) -> str:
        manifest = self._manifest
        params = {f"version.{name}": value for name, value in manifest.versions.items()}
        reduced = [note for cell in manifest.cells for note in cell.reduced]
        tags = {"level": "sweep", "folder": self._folder.files.url}
        return self._run(_SWEEP, manifest.name, None, manifest.created, reduced, tags, params)

    def _cell_run(self, cell: CellRecord) -> str:
        key = f"cell/{cell.id}"
        if key in self._runs and key not in self._found:
            return self._runs[key]
        # MLflow lets a tag change, but not a parameter.
        settings = dict(leaves(cell.settings.model_dump(mode="json")))
        params = {name: value for name, value in settings.items() if not may_change(name)}
        tags = {name: value for name, value in settings.items() if may_change(name)}
        tags, parent = tags | {"level": "cell"} | _axis_tags(cell), self._sweep_run()
        return self._run(
            key, cell.title, parent, self._manifest.created, cell.reduced, tags, params
        )

    def _run(
        self,
        key: str,
        name: str,
        parent: str | None,
        start: float,
        reductions: Sequence[str],
        tags: Mapping[str, Any],
        params: Mapping[str, Any],
    ) -> str:
        """The run for `key`, made if there is none, and completed if it was left half made."""
        found = self._found.pop(key, None)
        if found:
            self._log(self._runs[key], [], tags)
        elif key in self._runs:
            return self._runs[key]
        else:
            reduced = "; ".join(dict.fromkeys(reductions))
            own = {"sweep.id": self._manifest.id, "sweep.key": key, "mlflow.parentRunId": parent}
            own |= {"scores": "reduced" if reduced else "full", "reduced": reduced or None}
            self._runs[key] = self._client.create_run(
                self._experiment,
                _milliseconds(start),
                _as_text(own | dict(tags)),
                scrubbed(name)[:200] + " [reduced]" * bool(reduced),
            ).info.run_id
        present = found.params if found else {}
        pairs = [Param(*pair) for pair in _as_text(params).items() if pair[0] not in present]
        for first in range(0, len(pairs), _PARAMS):
            self._client.log_batch(self._runs[key], params=pairs[first : first + _PARAMS])
        return self._runs[key]

    def _log(
        self, run: str, points: list[tuple[str, float, float, int]], tags: Mapping[str, Any]
    ) -> None:
        # With the records' own times, a point that is sent again collapses into the first.
        metrics = [
            Metric(_key(k), value, _milliseconds(time), step) for k, value, time, step in points
        ]
        labels = [RunTag(*pair) for pair in _as_text(tags).items()]
        for first in range(0, len(metrics) or 1, _METRICS):
            # Tags go last, since one of them says that the points have arrived.
            last = first + _METRICS >= len(metrics)
            self._client.log_batch(run, metrics[first : first + _METRICS], tags=labels * last)

    def _read_store(self) -> None:
        query = f"tags.`sweep.id` = '{self._manifest.id}'"
        runs = list(page := self._client.search_runs([self._experiment], query))
        while page.token:
            runs += (
                page := self._client.search_runs([self._experiment], query, page_token=page.token)
            )
        # A request that timed out may still have made its run, after we had made another.
        for run in sorted(runs, key=lambda run: (_SHOWN not in run.data.tags, not run.data.params)):
            if (key := run.data.tags["sweep.key"]) in self._runs:
                self._client.delete_run(run.info.run_id)
                continue
            self._runs[key], self._found[key] = run.info.run_id, run.data
            self._shown[key] = run.data.tags.get(_SHOWN, "0")


def _trial_name(cell: CellRecord, trial: Trial) -> str:
    rate = f" lr={trial.lr:g}" if trial.lr else ""
    return f"{cell.title}{rate} seed={trial.seed}"


def _costs(step: Step) -> dict[str, float]:
    costs = step.model_dump(include={"train_seconds", "score_seconds", "peak_bytes"})
    return {f"cost/{name}": value for name, value in costs.items() if value}


def _axis_tags(cell: CellRecord) -> dict[str, Any]:
    names = {"method": cell.settings.method.name, "optimizer": cell.settings.optimizer.name}
    return {"cell": cell.title, **names, **cell.axes}


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        _key(key): _shown(value)[:_CHARACTERS] for key, value in values.items() if value is not None
    }


def _shown(value: Any) -> str:
    """An earlier release's manifest may hold credentials among a plug-in's arguments."""
    return str(scrubbed(value) if any(with_credentials(value)) else value)


def _key(name: str) -> str:
    return re.sub(r"[^\w\-. /]", "_", name)[:250]


def _milliseconds(time: float) -> int:
    return int(time * 1000)
