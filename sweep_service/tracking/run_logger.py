"""Logging a run folder to MLflow as nested runs: sweep → cell → trial → task."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from search_spaces.schema.documents import dotted_items, is_within
from search_spaces.schema.sweep import Tracking
from sweep_service.privacy import redacted_reason
from sweep_service.reporting.analysis.results import CellResult, describe_lost_seeds
from sweep_service.scheduling.downstream import is_current
from sweep_service.tracking import store, views
from sweep_service.tracking.descriptions import Descriptions
from sweep_service.tracking.entries import (
    Point,
    as_text,
    milliseconds,
    recovery_points,
    trial_points,
    winner_points,
)
from sweep_service.tracking.names import run_name
from sweep_service.tracking.report_artifacts import is_safe_to_upload
from sweep_service.tracking.standings import Standing
from sweep_service.tracking.summary import Summary
from trainables.store.folder import RunFolder
from trainables.store.hashing import digest
from trainables.store.records import CellRecord, History, Trial
from trainables.store.redaction.urls import scrub

# MLflow draws a killed run as it does a failed one, and pruning is no failure.
_STATUS = {"completed": "FINISHED", "pruned": "FINISHED", "diverged": "FAILED", "failed": "FAILED"}
_GIVEN_TAG = "sweep.name"
_SWEEP_KEY, _PROGRESS_TAG, _CURVES_TAG = "sweep", "sweep.shown", "sweep.curves"
_EARLIER_TAG, _EARLIER_PREFIX = "earlier_version", "[earlier version] "
_RANK_TAG = "result.rank"
_NAME_TAG, _PARENT_TAG, _NOTE_TAG = "mlflow.runName", "mlflow.parentRunId", "mlflow.note.content"


@dataclass
class _StoredRun:
    """What the store is known to have of a run."""

    id: str
    tags: dict[str, str]
    status: str = "RUNNING"
    metrics: frozenset[str] = frozenset()
    params: frozenset[str] | None = None
    """Of a run that the store had already, until it is checked for missing parameters."""


class RunLogger:
    """Sends an MLflow store whatever it lacks of a run folder, so repeating a call is harmless.

    Each run is found again by its tags `sweep.id` and `sweep.key`, and a trial's run says in a tag
    how many of its steps have arrived. So after any error, a new logger can take over.
    `on_answer` is called now and then during long calls, while the store answers.

    Example:
        logger, histories = RunLogger(folder, Tracking()), folder.histories()
        for history in histories.values():
            logger.log_trial(history)
        logger.finish(Summary.of(folder, histories))
    """

    def __init__(
        self, folder: RunFolder, tracking: Tracking, on_answer: Callable[[], None] = lambda: None
    ) -> None:
        uri = store.tracking_uri(tracking, folder) or ""
        if uri and not tracking.uri and not folder.files.exists(store.DATABASE):
            # SQLite would not let the group write.
            Path(folder.files.full_path(store.DATABASE)).touch()
        self._folder, self._manifest, self._client = folder, folder.manifest, MlflowClient(uri)
        self._on_answer = on_answer
        store.follow_moved_folder(folder, tracking)
        artifacts = None if uri.startswith("http") else store.artifact_location(folder)
        self._experiment_id = store.ensure_experiment(self._client, folder, tracking, artifacts)
        for key, view in views.view_tags(self._manifest):
            self._client.set_experiment_tag(self._experiment_id, key, view)
        views.remember_experiment(folder, tracking, self._experiment_id)
        self._runs: dict[str, _StoredRun] = {}
        self._load_existing_runs()

    def log_trial(self, history: History) -> bool:
        """Send what the store lacks of a trial, and say whether it lacked anything."""
        trial = history.trial
        reason = redacted_reason(self._manifest, history) if history.outcome else None
        # Its last words make a run that was sent by an earlier release, or unredacted, differ.
        withheld = history.outcome is not None and reason != history.outcome.reason
        progress = f"{len(history.steps)} steps, {history.attempts} attempts, is {history.state}"
        progress += ", reason withheld" * withheld
        stored = self._runs.get(trial.id)
        if (sent := stored.tags.get(_PROGRESS_TAG, "0") if stored else "0") == progress:
            return False
        run, name = self._trial_run(history)
        is_restarted = history.attempts > 1 or history.pruned_at is not None
        if outcome := history.outcome:
            # That a task diverges on a model is a result about that model, and no failure.
            is_finding = bool(trial.task) and history.state == "diverged"
            status = "FINISHED" if is_finding else _STATUS[outcome.state]
            self._client.set_terminated(run.id, status, milliseconds(outcome.time))
        elif is_restarted:
            self._client.update_run(run.id, "RUNNING")
        # An empty reason replaces that of an earlier attempt.
        reason = reason or ("" if is_restarted else None)
        self._log_points(run, trial_points(history, skip=int(sent.partition(" ")[0])))
        # These follow the points, since the last one says that all have arrived.
        tags = {"state": history.state, "stop_reason": reason, _NAME_TAG: name}
        if stored and (present := run.tags.get(_NAME_TAG)) not in (name, run.tags.get(_GIVEN_TAG)):
            tags["earlier_name"] = present  # A user may have chosen it.
        self._set_tags(run, tags | {_GIVEN_TAG: name, _PROGRESS_TAG: progress})
        return True

    def log_summary(self, summary: Summary) -> None:
        """Bring the cells' runs and the sweep's up to date, sending only what has changed."""
        self._log_results(summary)
        self._set_status(self._sweep_run(), "RUNNING")
        for result in summary.results.cells:
            if not result.finished:
                status = "KILLED" if result.cancelled else "RUNNING"
                self._set_status(self._cell_run(result.cell), status)

    def finish(self, summary: Summary) -> None:
        """As `log_summary`, for a sweep that is not running: end every run that is still open."""
        self._log_results(summary)
        for history in summary.results.all_histories.values():
            if history.outcome is None and (run := self._runs.get(history.trial.id)):
                self._set_tags(run, {"state": "paused"})
                self._client.set_terminated(run.id, "KILLED")
        for row in summary.standings:
            if not row.result.finished:
                self._set_status(
                    self._cell_run(row.result.cell), "KILLED", row.result.ranking.histories
                )
        statuses = {"completed": "FINISHED", "failed": "FAILED"}
        status = statuses.get(summary.results.outcome or "", "KILLED")
        self._set_status(self._sweep_run(), status, summary.results.all_histories.values())

    def _trial_run(self, history: History) -> tuple[_StoredRun, str]:
        """The trial's run, and the name that it should now have."""
        trial, cell = history.trial, self._folder.cells[history.trial.cell]
        params: dict[str, Any] = {"lr": trial.lr, "seed": trial.seed}
        level = "task" if trial.task else "reference" if trial.role else "trial"
        tags: dict[str, Any] = {"level": level, "stage": trial.stage, "task": trial.task}
        reduced, subject = cell.reduced, None
        if trial.task and trial.subject:
            subject = self._folder.trial(trial.subject).record()
            parent, reduced = self._trial_run(History(subject))[0], ()
            # The sweep file may have dropped or changed the task since.
            if is_current(trial, cell):
                reduced = cell.tasks[trial.task].reduced
                params |= dotted_items({trial.task: cell.settings.tasks[trial.task].model_dump()})
        else:
            parent = self._sweep_run() if trial.role else self._cell_run(cell)
        if trial.runs_method and not self._has_sent(trial):
            params |= dotted_items(cell.trial_settings(trial.sampled).model_dump(mode="json"))
            tags |= _axis_tags(cell)
        name = _labelled(run_name(self._manifest, cell, history, subject), reduced)
        return self._ensure_run(trial.id, name, parent, trial.created, reduced, tags, params), name

    def _has_sent(self, trial: Trial) -> bool:
        return trial.id in self._runs and _PROGRESS_TAG in self._runs[trial.id].tags

    def _log_cell(self, row: Standing, place: int) -> None:
        result = row.result
        run = self._log_curves(result) if result.finished else self._cell_run(result.cell)
        for history in result.ranking.histories:
            if child := self._runs.get(history.trial.id):
                self._set_tags(child, {_PARENT_TAG: run.id})
        tags = {"result.score": row.score, _RANK_TAG: row.rank, "result.note": result.doubt}
        tags |= {"result.settings": row.settings, views.ORDER_TAG: f"{place:06}"}
        if result.finished:
            winner = result.winner.search.trial if result.winner else None
            tags |= {key: "" for key in run.tags if key.startswith("best.")}
            tags |= as_text({f"best.{k}": v for k, v in (winner.sampled if winner else {}).items()})
            tags["winner"] = winner.id if winner else ""
            tags["lost_seeds"] = describe_lost_seeds(result.lost)
            tags["no_better_than_original"] = "true" * result.no_better_than_original
        tags[views.CELLS_TAG] = "true"
        self._set_tags(run, {key: text for key, text in tags.items() if text or key in run.tags})
        if result.finished:
            self._set_status(run, "FINISHED", result.ranking.histories)

    def _log_curves(self, result: CellResult) -> _StoredRun:
        """Put the winner's curves on its cell's run, and return that run.

        MLflow can delete no point. So a run that has other curves is deleted, once a new one has
        its name, tags and description. A metric that the cell no longer has is blank there.
        """
        run, trained = self._cell_run(result.cell), winner_points(result)
        points = trained + recovery_points(result)
        if (stored := run.tags.get(_CURVES_TAG)) == (curves := digest(list(map(list, points)))):
            return run
        # Attacks end after the training, and only add points.
        if run.metrics and stored != digest(list(map(list, trained))):
            old, tags = run, self._client.get_run(run.id).data.tags
            kept = {k: v for k, v in tags.items() if k != _CURVES_TAG}
            start = milliseconds(self._manifest.created)
            made = self._client.create_run(self._experiment_id, start, kept).info.run_id
            self._runs[_cell_key(result.cell)] = _StoredRun(made, kept, params=frozenset())
            run = self._cell_run(result.cell)
            self._client.delete_run(old.id)
            gone = old.metrics - {point.key for point in points}
            time, step = self._manifest.created, result.cell.total
            points += [Point(key, math.nan, time, step) for key in sorted(gone)]
        self._log_points(run, points)
        run.metrics = frozenset(point.key for point in points)
        self._set_tags(run, {_CURVES_TAG: curves})
        return run

    def _log_results(self, summary: Summary) -> None:
        self._sweep_run()
        for place, row in enumerate(summary.standings, 1):
            self._log_cell(row, place)
        ids = {key: run.id for key, run in self._runs.items()}
        descriptions = Descriptions(summary.results, self._experiment_id, ids)
        rows = {_cell_key(row.result.cell): row for row in summary.standings}
        for key, run in self._runs.items():
            if key != _SWEEP_KEY and key not in rows:
                self._unlist(run)
        of_sweep = partial(
            descriptions.of_sweep,
            findings=summary.findings,
            rows=rows,
            has_report=is_safe_to_upload(self._folder),
        )
        writers = {key: partial(descriptions.of_cell, row=row) for key, row in rows.items()}
        for key, write in {_SWEEP_KEY: of_sweep, **writers}.items():
            run = self._runs[key]
            if write(known := run.tags.get(_NOTE_TAG, "")) != known:
                # A user may have added notes since.
                present = self._client.get_run(run.id).data.tags.get(_NOTE_TAG, "")
                self._send_tags(run, {_NOTE_TAG: write(present)})

    def _unlist(self, run: _StoredRun) -> None:
        """A cell that was dropped or edited must not keep a rank that another one now has."""
        self._set_tags(run, {tag: "" for tag in (views.CELLS_TAG, _RANK_TAG) if tag in run.tags})

    def _sweep_run(self) -> _StoredRun:
        manifest = self._manifest
        if run := self._complete_run(_SWEEP_KEY):
            return run
        params = {f"version.{name}": value for name, value in manifest.versions.items()}
        reduced = [note for cell in manifest.cells for note in cell.reduced]
        tags = {"level": "sweep", "folder": self._folder.files.url}
        tags |= {views.CELLS_TAG: "true", views.ORDER_TAG: f"{0:06}"}
        tags["result.score"] = "Open for the findings"
        name, start = _labelled(manifest.name, reduced), manifest.created
        return self._ensure_run(_SWEEP_KEY, name, None, start, reduced, tags, params)

    def _cell_run(self, cell: CellRecord) -> _StoredRun:
        key = _cell_key(cell)
        if run := self._complete_run(key):
            return run
        # What is searched has no one value in a cell, so its default must not pass for one.
        settings = {
            name: value
            for name, value in dotted_items(cell.settings.model_dump(mode="json"))
            if not any(is_within(name, searched) for searched in cell.settings.search.space)
        }
        # MLflow lets a tag change, but not a parameter.
        params = {name: value for name, value in settings.items() if not cell.may_change(name)}
        tags = {name: value for name, value in settings.items() if cell.may_change(name)}
        tags, parent = tags | {"level": "cell"} | _axis_tags(cell), self._sweep_run()
        name, start = _labelled(cell.title, cell.reduced), self._manifest.created
        return self._ensure_run(key, name, parent, start, cell.reduced, tags, params)

    def _complete_run(self, key: str) -> _StoredRun | None:
        run = self._runs.get(key)
        return run if run and run.params is None else None

    def _ensure_run(
        self,
        key: str,
        name: str,
        parent: _StoredRun | None,
        start: float,
        reductions: Sequence[str],
        tags: Mapping[str, Any],
        params: Mapping[str, Any],
    ) -> _StoredRun:
        """Return the run for `key`. Create it, or complete it if it is half made."""
        if run := self._complete_run(key):
            return run
        if run := self._runs.get(key):
            self._set_tags(run, tags)
        else:
            reduced = "; ".join(dict.fromkeys(reductions))
            ids = {"sweep.id": self._manifest.id, "sweep.key": key}
            scores = {"scores": "reduced" if reduced else "full", "reduced": reduced or None}
            labels = as_text({**ids, _PARENT_TAG: parent and parent.id, **scores, **tags})
            made = self._client.create_run(self._experiment_id, milliseconds(start), labels, name)
            run = self._runs[key] = _StoredRun(made.info.run_id, labels | {_NAME_TAG: name})
        present, run.params = run.params or (), None
        missing = [Param(*pair) for pair in as_text(params).items() if pair[0] not in present]
        self._client.log_batch(run.id, params=missing)
        return run

    def _log_points(self, run: _StoredRun, points: Sequence[Point]) -> None:
        # With the records' own times, a point that is sent again collapses into the first.
        metrics = [Metric(p.key, p.value, milliseconds(p.time), p.step) for p in points]
        self._client.log_batch(run.id, metrics)

    def _set_tags(self, run: _StoredRun, tags: Mapping[str, Any]) -> None:
        self._send_tags(run, {k: v for k, v in as_text(tags).items() if run.tags.get(k) != v})

    def _send_tags(self, run: _StoredRun, tags: Mapping[str, str]) -> None:
        if tags:
            self._client.log_batch(run.id, tags=[RunTag(*pair) for pair in tags.items()])
            run.tags |= tags
            self._on_answer()

    def _set_status(self, run: _StoredRun, status: str, trials: Iterable[History] = ()) -> None:
        """A run ends when the last of its `trials` did, however much later it is sent."""
        if status != run.status:
            if status == "RUNNING":
                self._client.update_run(run.id, status)
            else:
                ends = (milliseconds(each.outcome.time) for each in trials if each.outcome)
                self._client.set_terminated(run.id, status, max(ends, default=None))
            run.status = status
            self._on_answer()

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
            data, info = run.data, run.info
            if (key := data.tags["sweep.key"]) in self._runs:
                self._client.delete_run(info.run_id)
                continue
            metrics, params = frozenset(data.metrics), frozenset(data.params)
            self._runs[key] = _StoredRun(info.run_id, dict(data.tags), info.status, metrics, params)
            self._label_version(run, self._runs[key], key in earlier)

    def _label_version(self, run: Run, stored: _StoredRun, is_earlier: bool) -> None:
        """Mark a run of code that has been edited since, or unmark it if the edit was undone."""
        if is_earlier != bool(stored.tags.get(_EARLIER_TAG)):
            name = _EARLIER_PREFIX * is_earlier + run.info.run_name.removeprefix(_EARLIER_PREFIX)
            stored.status = "KILLED" if stored.status == "RUNNING" else stored.status
            self._client.update_run(stored.id, stored.status, name)
            stored.tags[_NAME_TAG] = name
            self._set_tags(stored, {_EARLIER_TAG: "true" * is_earlier})


def _cell_key(cell: CellRecord) -> str:
    return f"cell/{cell.versioned_id}"


def _labelled(name: str, reductions: Sequence[str]) -> str:
    return scrub(name)[:200] + " [reduced]" * bool(reductions)


def _axis_tags(cell: CellRecord) -> dict[str, Any]:
    names = {"method": cell.settings.method.name, "optimizer": cell.settings.optimizer.name}
    return {"cell": cell.title, "cell_version": cell.version, **names, **cell.axes}
