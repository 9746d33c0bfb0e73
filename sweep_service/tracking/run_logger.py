"""Logging a run folder to MLflow as nested runs: sweep → cell → trial → task."""

import math
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from time import time as now
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunData, RunTag

from search_spaces.schema.documents import dotted_items
from search_spaces.schema.sweep import Tracking
from sweep_service.privacy import redacted_reason
from sweep_service.reporting.analysis.results import CellResult, Results, describe_lost_seeds
from sweep_service.scheduling.downstream import is_current
from sweep_service.tracking.store import DATABASE, artifact_location, tracking_uri
from trainables.store.folder import RunFolder
from trainables.store.hashing import digest
from trainables.store.records import CellRecord, History, Step, Trial
from trainables.store.redaction.urls import find_credentials, scrub

_STATUS = {"completed": "FINISHED", "pruned": "KILLED", "diverged": "FAILED", "failed": "FAILED"}
_SWEEP_KEY, _PROGRESS_TAG = "sweep", "sweep.shown"
_EARLIER_TAG, _EARLIER_PREFIX = "earlier_version", "[earlier version] "
_MAX_KEY_LENGTH, _MAX_VALUE_LENGTH = 250, 5000  # Within MLflow's limits.


class RunLogger:
    """Sends an MLflow store whatever it lacks of a run folder, so repeating a call is harmless.

    Each run is found again by its tags `sweep.id` and `sweep.key`, and a trial's run says in a tag
    how many of its steps have arrived. So after any error, a new logger can take over.

    Example:
        logger = RunLogger(folder, Tracking())
        for history in folder.histories().values():
            logger.log_trial(history)
        logger.finish()
    """

    def __init__(self, folder: RunFolder, tracking: Tracking) -> None:
        uri = tracking_uri(tracking, folder) or ""
        if uri and not tracking.uri and not folder.files.exists(DATABASE):
            Path(folder.files.full_path(DATABASE)).touch()  # SQLite would not let the group write.
        self._folder, self._manifest, self._client = folder, folder.manifest, MlflowClient(uri)
        name = tracking.experiment or self._manifest.name
        if experiment := self._client.get_experiment_by_name(name):
            self._experiment_id = experiment.experiment_id
        else:
            artifacts = None if uri.startswith("http") else artifact_location(folder)
            tags = {"mlflow.experimentKind": "custom_model_development"}
            self._experiment_id = self._client.create_experiment(name, artifacts, tags)
        self._run_ids: dict[str, str] = {}
        self._unverified: dict[str, RunData] = {}
        """The runs that the store had already, until they are checked for missing parameters."""
        self._progress: dict[str, str] = {}
        """For each trial, the attempts, steps and state that the store has."""
        self._load_existing_runs()

    def log_trial(self, history: History) -> bool:
        """Send what the store lacks of a trial, and say whether it lacked anything."""
        trial = history.trial
        progress = f"{len(history.steps)} steps, {history.attempts} attempts, {history.state}"
        reason = redacted_reason(self._manifest, history) if history.outcome else None
        # That a task diverges on a model is a result about that model, and no failure.
        is_finding = bool(trial.task) and history.state == "diverged"
        # These suffixes make a run that was sent with its whole message, or as failed, differ.
        withheld = history.outcome is not None and reason != history.outcome.reason
        progress += ", reason withheld" * withheld + ", a finding" * is_finding
        if (sent := self._progress.get(trial.id, "0")) == progress:
            return False
        run = self._trial_run(history.trial, is_new=sent == "0")
        keys = _metric_keys(name for step in history.steps for name in _step_values(step))
        points = [
            (keys[name], value, step.time, step.position)
            for step in history.steps[int(sent.partition(" ")[0]) :]
            for name, value in _step_values(step).items()
        ]
        is_restarted = history.attempts > 1 or history.pruned_at is not None
        if outcome := history.outcome:
            status = "FINISHED" if is_finding else _STATUS[outcome.state]
            self._client.set_terminated(run, status, _milliseconds(outcome.time))
        elif is_restarted:
            self._client.update_run(run, "RUNNING")
        # An empty reason replaces that of an earlier attempt.
        reason = reason or ("" if is_restarted else None)
        tags = {"state": history.state, "stop_reason": reason, _PROGRESS_TAG: progress}
        self._log(run, points, tags)
        self._progress[trial.id] = progress
        return True

    def finish(self) -> None:
        """Put each winner's means on its cell's run, and end every run that is still open."""
        results = Results(self._folder)
        for result in results.cells:
            self._log_winner(result)
        for history in self._folder.histories().values():
            if history.outcome is None and history.trial.id in self._run_ids:
                self._log(self._run_ids[history.trial.id], [], {"state": "paused"})
                self._client.set_terminated(self._run_ids[history.trial.id], "KILLED")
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
            parent = self._trial_run(subject, is_new=trial.subject not in self._progress)
            name, reduced = f"{trial.task} on {trial.role or name}", ()
            # The sweep file may have dropped or changed the task since.
            if is_current(trial, cell):
                reduced = cell.tasks[trial.task].reduced
                params |= dotted_items({trial.task: cell.settings.tasks[trial.task].model_dump()})
        else:
            parent = self._sweep_run() if trial.role else self._cell_run(cell)
        if is_new and trial.runs_method:
            params |= dotted_items(cell.trial_settings(trial.sampled).model_dump(mode="json"))
            tags |= _axis_tags(cell)
        return self._ensure_run(trial.id, name, parent, trial.created, reduced, tags, params)

    def _log_winner(self, result: CellResult) -> None:
        run = self._cell_run(result.cell)
        if result.finished:
            stored, keys = self._client.get_run(run).data, _metric_keys(result.metrics)
            shown = {key: value for key, value in stored.metrics.items() if not math.isnan(value)}
            values = {keys[name]: score.mean for name, score in result.metrics.items()}
            values |= {"best_lr": result.lr} if result.lr else {}
            ends = [lost.outcome.time for lost in result.lost if lost.outcome]
            time = max([*ends, *(seed.steps[-1].time for seed in result.runs)], default=0)
            # MLflow shows the latest point, and a new winner's trials may be older than the last's.
            time = now() if stored.metrics else time
            # A metric cannot be deleted, so one that the cell no longer has is blanked.
            changes = (dict.fromkeys(shown, math.nan) | values).items()
            step = len(result.cell.settings.seeds)
            points = [(key, value, time, step) for key, value in changes if shown.get(key) != value]
            winner = result.winner.search.trial.id if result.winner else ""
            tags = {"winner": winner, "lost_seeds": describe_lost_seeds(result.lost)}
            tags["no_better_than_original"] = "true" * result.no_better_than_original
            self._log(run, points, {k: v or "" for k, v in tags.items() if v or k in stored.tags})
        self._client.set_terminated(run, "FINISHED" if result.finished else "KILLED")

    def _sweep_run(self) -> str:
        manifest = self._manifest
        params = {f"version.{name}": value for name, value in manifest.versions.items()}
        reduced = [note for cell in manifest.cells for note in cell.reduced]
        tags = {"level": "sweep", "folder": self._folder.files.url}
        name, start = manifest.name, manifest.created
        return self._ensure_run(_SWEEP_KEY, name, None, start, reduced, tags, params)

    def _cell_run(self, cell: CellRecord) -> str:
        key = _cell_key(cell)
        if key in self._run_ids and key not in self._unverified:
            return self._run_ids[key]
        # MLflow lets a tag change, but not a parameter.
        settings = dict(dotted_items(cell.settings.model_dump(mode="json")))
        params = {name: value for name, value in settings.items() if not cell.may_change(name)}
        tags = {name: value for name, value in settings.items() if cell.may_change(name)}
        tags, parent = tags | {"level": "cell"} | _axis_tags(cell), self._sweep_run()
        start = self._manifest.created
        return self._ensure_run(key, cell.title, parent, start, cell.reduced, tags, params)

    def _ensure_run(
        self,
        key: str,
        name: str,
        parent: str | None,
        start: float,
        reductions: Sequence[str],
        tags: Mapping[str, Any],
        params: Mapping[str, Any],
    ) -> str:
        """Return the id of the run for `key`. Create it, or complete it if it is half made."""
        if existing := self._unverified.pop(key, None):
            self._log(self._run_ids[key], [], tags)
        elif key in self._run_ids:
            return self._run_ids[key]
        else:
            reduced = "; ".join(dict.fromkeys(reductions))
            ids = {"sweep.id": self._manifest.id, "sweep.key": key, "mlflow.parentRunId": parent}
            scores = {"scores": "reduced" if reduced else "full", "reduced": reduced or None}
            name = scrub(name)[:200] + " [reduced]" * bool(reduced)
            labels = _as_text({**ids, **scores, **tags})
            run = self._client.create_run(self._experiment_id, _milliseconds(start), labels, name)
            self._run_ids[key] = run.info.run_id
        present = existing.params if existing else {}
        missing = [Param(*pair) for pair in _as_text(params).items() if pair[0] not in present]
        self._client.log_batch(self._run_ids[key], params=missing)
        return self._run_ids[key]

    def _log(
        self, run: str, points: list[tuple[str, float, float, int]], tags: Mapping[str, Any]
    ) -> None:
        """Log points, each a (key, value, time, step), and then tags."""
        # With the records' own times, a point that is sent again collapses into the first.
        metrics = [Metric(k, v, _milliseconds(time), step) for k, v, time, step in points]
        self._client.log_batch(run, metrics)
        # The client may split a batch, and one of the tags says that all points have arrived.
        self._client.log_batch(run, tags=[RunTag(*pair) for pair in _as_text(tags).items()])

    def _load_existing_runs(self) -> None:
        query = f"tags.`sweep.id` = '{self._manifest.id}'"
        search = partial(self._client.search_runs, [self._experiment_id], query)
        runs = list(page := search())
        while page.token:
            runs += (page := search(page_token=page.token))
        # A request that timed out may still have made a second run for a key. The fuller one stays.
        runs.sort(key=lambda run: (_PROGRESS_TAG not in run.data.tags, not run.data.params))
        earlier = {
            *self._folder.earlier_histories(),
            *map(_cell_key, self._manifest.earlier_versions),
        }
        for run in runs:
            if (key := run.data.tags["sweep.key"]) in self._run_ids:
                self._client.delete_run(run.info.run_id)
                continue
            self._run_ids[key], self._unverified[key] = run.info.run_id, run.data
            self._progress[key] = run.data.tags.get(_PROGRESS_TAG, "0")
            self._label_version(run, key in earlier)

    def _label_version(self, run: Run, is_earlier: bool) -> None:
        """Mark a run of code that has been edited since, or unmark it if the edit was undone."""
        if is_earlier != bool(run.data.tags.get(_EARLIER_TAG)):
            name = _EARLIER_PREFIX * is_earlier + run.info.run_name.removeprefix(_EARLIER_PREFIX)
            status = "KILLED" if run.info.status == "RUNNING" else run.info.status
            self._client.update_run(run.info.run_id, status, name)
            self._log(run.info.run_id, [], {_EARLIER_TAG: "true" * is_earlier})


def _cell_key(cell: CellRecord) -> str:
    return f"cell/{cell.versioned_id}"


def _trial_name(cell: CellRecord, trial: Trial) -> str:
    rate = f" lr={trial.lr:g}" if trial.lr else ""
    return f"{cell.title}{rate} seed={trial.seed}"


def _step_values(step: Step) -> dict[str, float]:
    costs = step.model_dump(include={"train_seconds", "score_seconds", "peak_bytes"})
    return step.logged | (step.metrics or {}) | {f"cost/{k}": v for k, v in costs.items() if v}


def _metric_keys(names: Iterable[str]) -> dict[str, str]:
    """Each name's key in MLflow, where `len<5` and `len>5` must not both become `len_5`."""
    by_key: dict[str, str] = {}
    for name in dict.fromkeys(names):
        key = _valid_key(name)
        by_key[f"{key[:200]}_{digest(name)[:6]}" if key in by_key else key] = name
    return {name: key for key, name in by_key.items()}


def _axis_tags(cell: CellRecord) -> dict[str, Any]:
    names = {"method": cell.settings.method.name, "optimizer": cell.settings.optimizer.name}
    return {"cell": cell.title, "cell_version": cell.version, **names, **cell.axes}


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    """Tags or parameters for MLflow, without the credentials that an old manifest may hold."""
    return {
        _valid_key(key): str(scrub(v) if any(find_credentials(v)) else v)[:_MAX_VALUE_LENGTH]
        for key, v in values.items()
        if v is not None
    }


def _valid_key(name: str) -> str:
    """MLflow refuses some characters, and any key that is not a normalized relative path."""
    key = re.sub(r"[^\w\-. /]", "_", name)[:_MAX_KEY_LENGTH]
    is_valid = key == posixpath.normpath(key) != "." and not key.startswith(("/", ".."))
    return key if is_valid else re.sub(r"[./]|^$", "_", key)


def _milliseconds(time: float) -> int:
    return int(time * 1000)
