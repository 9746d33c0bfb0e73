"""The run folder: the records from which scheduling, tracking and reports are derived."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from search_spaces.errors import BadInput
from trainables.store import layout
from trainables.store.archives import is_valid_zip
from trainables.store.checksums import parse_record, read_file, write_record
from trainables.store.corruption import (
    CHANGED,
    MISSING,
    START_OVER,
    CorruptFile,
    corrupt_file,
    resume_command,
)
from trainables.store.files.factory import open_files
from trainables.store.files.local import LocalFiles
from trainables.store.layout import BUNDLE, MANIFEST, TRIALS
from trainables.store.old_formats.example_scores import Aggregate, first_differing_metric
from trainables.store.old_formats.lost_trials import Lost, infer_lost_trials
from trainables.store.records import FORMAT_VERSION, CellRecord, History, Manifest, Rows, Trial
from trainables.store.summaries import read_summaries
from trainables.store.trial_folder import TrialFolder


class RunFolder:
    """A sweep's folder, on a local or shared path or on S3.

        folder = RunFolder("runs/smoke")
        for trial_id, history in folder.histories().items():
            print(trial_id, history.state, history.metrics)

    Whatever is read through it is checked, and raises `CorruptFile` if it cannot be trusted.
    """

    def __init__(self, url: str) -> None:
        self.files = open_files(url)

    @property
    def has_sweep(self) -> bool:
        return self.files.exists(MANIFEST)

    @cached_property
    def manifest(self) -> Manifest:
        where = self.files.url
        if not self.has_sweep:
            self.check_manifest_not_lost()
            raise BadInput(f"{where} holds no sweep; name the folder that was given to --out")
        content = read_file(self.files, MANIFEST)
        try:
            version = int(json.loads(content)["format_version"])
        except (ValueError, KeyError, TypeError):
            raise corrupt_file(self.files, MANIFEST, "is not a sweep's manifest") from None
        if version > FORMAT_VERSION:
            raise BadInput(
                f"{where} is in format {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade sweep-service"
            )
        return parse_record(self.files, MANIFEST, content, Manifest)

    def check_manifest_not_lost(self) -> None:
        """Refuse a folder that has trials but no manifest."""
        has_trials = any(self.trial(name).has_records for name in self.files.names(TRIALS))
        if has_trials and not self.has_sweep:
            raise corrupt_file(self.files, MANIFEST, MISSING)

    @cached_property
    def cells(self) -> dict[str, CellRecord]:
        return {cell.id: cell for cell in self.manifest.cells}

    def with_manifest(self, manifest: Manifest) -> "RunFolder":
        """The folder as it would read if this were its manifest."""
        other = RunFolder(self.files.url)
        other.manifest = manifest
        return other

    def read_as(self, manifest: Manifest) -> None:
        """As `with_manifest`, in place, until the next `write_manifest`."""
        self.manifest = manifest
        vars(self).pop("cells", None)

    def write_manifest(self, manifest: Manifest, sweep_file: str) -> None:
        for cached in ("manifest", "cells"):
            vars(self).pop(cached, None)
        # Resuming reads the sweep file, which must therefore never be the older of the two.
        self.files.write(layout.SWEEP_FILE, sweep_file)
        write_record(
            self.files, MANIFEST, manifest.model_copy(update={"sweep_file": sweep_file}), 1
        )

    def read_bundle(self) -> bytes | None:
        """The zip of plug-ins and data that came with the sweep, if one did."""
        exists = self.files.exists(BUNDLE)
        if not (exists if self.manifest.carries is None else self.manifest.carries):
            return None
        if exists and is_valid_zip(io.BytesIO(content := self.files.read(BUNDLE))):
            return content
        remedy = "run or submit your own sweep file again, with the same --out"
        raise corrupt_file(self.files, BUNDLE, CHANGED if exists else MISSING, remedy)

    def trial(self, trial_id: str) -> TrialFolder:
        return TrialFolder(self.files, trial_id)

    def histories(self, brief: bool = False) -> dict[str, History]:
        """Every trial, oldest first. Refuses a folder that has lost one.

        With `brief`, most ended trials come from `summaries.py`, and their records are not read.
        """
        histories, lost = self._read_trials(brief)
        if lost:  # Or a driver has just taken it up again.
            histories, lost = self._read_trials()
        if lost:
            self._check_repeatable(lost)
            first, *others = lost
            problem = f"{MISSING}, as are {len(others)} more trials" if others else MISSING
            remedy = f"run {resume_command(self.files)}, which repeats what is missing"
            raise corrupt_file(self.files, self.trial(first).root, problem, remedy)
        return histories

    def remaining_histories(self) -> dict[str, History]:
        """As `histories`, but leaving lost trials out, for a driver that is about to `repair`."""
        return self._read_trials()[0]

    def earlier_histories(self) -> dict[str, History]:
        """The trials of `Manifest.earlier_versions`. One that is lost is given as pending."""
        runs = self._read_all_trials(brief=False) if self.manifest.earlier_versions else []
        histories = (History(run) if isinstance(run, Trial) else run for run in runs)
        earlier = (history for history in histories if self._is_earlier(history.trial))
        return {h.trial.id: h for h in sorted(earlier, key=lambda h: h.trial.created)}

    def repair(self) -> None:
        """Recreate lost trials, and rewrite every record that can be recovered from another."""
        histories, lost = self._read_trials()
        self._check_repeatable(lost)
        for name, trial in lost.items():
            if trial:  # The others are proposed again, as nothing has built on them.
                self.trial(name).recreate(trial)
        with self._pool() as pool:
            list(pool.map(lambda h: self.trial(h.trial.id).restore(h), histories.values()))

    def final_examples(self, cell: CellRecord, trial_id: str, aggregate: Aggregate) -> Rows:
        """A trial's last per-example scores. `aggregate` checks those that have no checksum."""
        trial = self.trial(trial_id)
        step = trial.history().steps[-1]
        rows = trial.examples(step)
        if step.examples_checksum:
            return rows
        is_reference = trial_id == cell.reference_trial
        reference = rows if is_reference else self.reference_examples(cell, aggregate)
        if metric := first_differing_metric(step, rows, reference, aggregate):
            problem = f"does not give the {metric} that was stored with it"
            raise corrupt_file(self.files, trial.path(str(step.examples)), problem)
        return rows

    def reference_examples(self, cell: CellRecord, aggregate: Aggregate) -> Rows | None:
        """The per-example scores that a cell's are measured against, if there are any."""
        trial_id = cell.reference_trial
        return self.final_examples(cell, trial_id, aggregate) if trial_id else None

    def _is_earlier(self, trial: Trial) -> bool:
        """Whether it belongs only to a version of a cell that is not the current one."""
        if not trial.role:
            return trial.cell in self.cells and trial.version != self.cells[trial.cell].version
        name, manifest = trial.subject or trial.id, self.manifest
        was_used = any(name in cell.reference_trial_ids for cell in manifest.earlier_versions)
        return was_used and not any(name in cell.reference_trial_ids for cell in manifest.cells)

    def _read_all_trials(self, brief: bool) -> list[History | Trial]:
        entries = self.files.names(layout.TRIAL_INDEX)
        indexed = (name.removesuffix(".json") for name in entries if name.endswith(".json"))
        folders = set(self.files.names(TRIALS))
        summarized = read_summaries(self.files) if brief else {}
        known = folders & summarized.keys()
        with self._pool() as pool:
            results = list(pool.map(self._read_trial, sorted({*indexed, *folders} - known)))
        runs = [*filter(None, results), *(summarized[name] for name in sorted(known))]
        return list(filter(None, map(self._unless_dropped, runs)))

    def _unless_dropped(self, run: History | Trial) -> History | Trial | None:
        """Of a dropped cell's trials, only those on references count, if another cell has them."""
        trial = run if isinstance(run, Trial) else run.trial
        if not any(cell.id == trial.cell for cell in self.manifest.dropped_cells):
            return run
        name = trial.role and (trial.subject or trial.id)
        heirs = [cell for cell in self.manifest.cells if name in cell.reference_trial_ids]
        if not heirs:
            return None
        heir = max(heirs, key=lambda cell: trial.task in cell.tasks)
        trial = trial.model_copy(update={"cell": heir.id})
        return trial if isinstance(run, Trial) else replace(run, trial=trial)

    def _read_trials(self, brief: bool = False) -> tuple[dict[str, History], Lost]:
        results = [
            run
            for run in self._read_all_trials(brief)
            if not self._is_earlier(run if isinstance(run, Trial) else run.trial)
        ]
        lost: Lost = {trial.id: trial for trial in results if isinstance(trial, Trial)}
        # A driver may have added a cell since the manifest was read.
        present = [h for h in results if isinstance(h, History) and h.trial.cell in self.cells]
        histories = {h.trial.id: h for h in sorted(present, key=lambda h: h.trial.created)}
        return histories, infer_lost_trials(self.files, self.manifest, histories) | lost

    def _read_trial(self, name: str) -> History | Trial | None:
        """Its history; the trial to run in its place, if it is lost; None if it is no trial."""
        trial_folder = self.trial(name)
        with suppress(CorruptFile):
            if (history := trial_folder.history()).trial.id == name:
                return history
        entry = trial_folder.index_entry()
        if not entry and (trial_folder.is_a_copy or not trial_folder.has_records):
            return None
        if entry and entry.outcome and not trial_folder.has_records:
            # Other trials were pruned, and their weights dropped, because this one completed.
            has_completed = entry.outcome.state == "completed"
            rerun = {"repeated": True, "protected": True}
            return entry.trial.model_copy(update=rerun if has_completed else {})
        history = trial_folder.history()
        if history.trial.id != name:
            raise corrupt_file(self.files, trial_folder.path("trial.json"), CHANGED)
        return history

    def _check_repeatable(self, lost: Lost) -> None:
        """Without its checksums, a model that is built again may not be the one that was used."""
        models = (model for cell in self.manifest.cells for model in cell.reference_models)
        for name in lost.keys() & {model.built_by or "" for model in models}:
            was_built = (trial := lost[name]) is None or trial.repeated
            if was_built and not self.files.exists(layout.model_checksums_path(name)):
                raise corrupt_file(self.files, self.trial(name).root, MISSING, START_OVER)

    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1 if isinstance(self.files, LocalFiles) else 16)
