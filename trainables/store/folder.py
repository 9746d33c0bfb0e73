"""The run folder: the one truth from which scheduling, tracking and reports are derived."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from search_spaces.errors import BadInput
from trainables.store.checksums import is_whole_zip, parse_record, read_file, write_record
from trainables.store.damage import CHANGED, MISSING, START_OVER, Damaged, damaged, resume_command
from trainables.store.files import LocalFiles, open_files
from trainables.store.gaps import Lost, lost_trials
from trainables.store.layout import (
    CARRIED,
    MANIFEST,
    SWEEP_FILE,
    TRIAL_INDEX,
    TRIALS,
    model_checksums,
)
from trainables.store.records import FORMAT_VERSION, CellRecord, History, Manifest, Trial
from trainables.store.trial_folder import TrialFolder

_FIRST_WITH_AN_INDEX = 3


class RunFolder:
    """Whatever is read through it is checked, and raises `Damaged` if it cannot be trusted."""

    def __init__(self, url: str) -> None:
        self.files = open_files(url)

    @property
    def holds_a_sweep(self) -> bool:
        return self.files.exists(MANIFEST)

    @cached_property
    def manifest(self) -> Manifest:
        where = self.files.url
        if not self.holds_a_sweep:
            self.check_manifest_not_lost()
            raise BadInput(f"{where} holds no sweep; name the folder that was given to --out")
        content = read_file(self.files, MANIFEST)
        try:
            version = int(json.loads(content)["format_version"])
        except (ValueError, KeyError, TypeError):
            raise damaged(self.files, MANIFEST, "is not a sweep's manifest") from None
        if version > FORMAT_VERSION:
            raise BadInput(
                f"{where} is in format {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade sweep-service"
            )
        return parse_record(self.files, MANIFEST, content, Manifest)

    def check_manifest_not_lost(self) -> None:
        """Refuse a folder that has trials but no manifest."""
        has_trials = any(self.trial(name).has_records for name in self.files.names(TRIALS))
        if has_trials and not self.holds_a_sweep:
            raise damaged(self.files, MANIFEST, MISSING)

    @cached_property
    def cells(self) -> dict[str, CellRecord]:
        return {cell.id: cell for cell in self.manifest.cells}

    def refresh(self) -> None:
        """Read the manifest anew when it is next needed."""
        for name in ("manifest", "cells"):
            vars(self).pop(name, None)

    def describe(self, manifest: Manifest, sweep_file: str) -> None:
        self.refresh()
        # Resuming reads the sweep file, which must therefore never be the older of the two.
        self.files.write(SWEEP_FILE, sweep_file)
        write_record(
            self.files, MANIFEST, manifest.model_copy(update={"sweep_file": sweep_file}), 1
        )

    def carried(self) -> bytes | None:
        """The zip of plug-ins and data that came with the sweep, if one did."""
        exists = self.files.exists(CARRIED)
        if not (exists if self.manifest.carries is None else self.manifest.carries):
            return None
        if exists and is_whole_zip(io.BytesIO(content := self.files.read(CARRIED))):
            return content
        way_out = "run or submit your own sweep file again, with the same --out"
        raise damaged(self.files, CARRIED, CHANGED if exists else MISSING, way_out)

    def trial(self, trial_id: str) -> TrialFolder:
        return TrialFolder(self.files, trial_id)

    def histories(self) -> dict[str, History]:
        """Every trial, in the order of issue. Refuses a folder that has lost one."""
        histories, lost = self._read_trials()
        if lost:  # Or a driver has just taken it up again.
            histories, lost = self._read_trials()
        if lost:
            self._check_repeatable(lost)
            first, *others = lost
            problem = f"{MISSING}, as are {len(others)} more trials" if others else MISSING
            way_out = f"run {resume_command(self.files)}, which repeats what is missing"
            raise damaged(self.files, self.trial(first).root, problem, way_out)
        return histories

    def remaining_histories(self) -> dict[str, History]:
        """The same without the lost trials, for a driver that is about to `mend` the folder."""
        return self._read_trials()[0]

    def mend(self) -> None:
        """Issue lost trials again, and write every record that can be had from another."""
        histories, lost = self._read_trials()
        self._check_repeatable(lost)
        for name, trial in lost.items():
            if trial:  # The others are proposed again, as nothing has built on them.
                self.trial(name).reissue(trial)
        with self._pool() as pool:
            list(pool.map(lambda e: self.trial(e.trial.id).restore(e), histories.values()))

    def _read_trials(self) -> tuple[dict[str, History], Lost]:
        indexed = (name[:-5] for name in self.files.names(TRIAL_INDEX) if name.endswith(".json"))
        names = sorted({*indexed, *self.files.names(TRIALS)})
        with self._pool() as pool:
            found = list(pool.map(self._read_trial, names))
        present = [each for each in found if isinstance(each, History)]
        lost: Lost = {each.id: each for each in found if isinstance(each, Trial)}
        # A driver may have added a cell since the manifest was read.
        present = [each for each in present if each.trial.cell in self.cells]
        histories = {e.trial.id: e for e in sorted(present, key=lambda each: each.trial.created)}
        if self.manifest.format_version < _FIRST_WITH_AN_INDEX:
            lost = lost_trials(self.files, self.manifest, histories) | lost
        return histories, lost

    def _read_trial(self, name: str) -> History | Trial | None:
        """Its history; the trial to run in its place, if it is lost; None if it is no trial."""
        own = self.trial(name)
        with suppress(Damaged):
            if (history := own.history()).trial.id == name:
                return history
        entry = own.index_entry()
        if not entry and (own.is_a_copy or not own.has_records):
            return None
        if entry and entry.outcome and not own.has_records:
            # Other trials were pruned, and their weights dropped, because this one completed.
            again = {"repeated": True, "protected": True}
            return entry.trial.model_copy(
                update=again if entry.outcome.state == "completed" else {}
            )
        history = own.history()
        if history.trial.id != name:
            raise damaged(self.files, own.path("trial.json"), CHANGED)
        return history

    def _check_repeatable(self, lost: Lost) -> None:
        """Without its checksums, a model that is built again may not be the one that was used."""
        models = (each.model for cell in self.manifest.cells for each in cell.references.values())
        for name in lost.keys() & {each.built_by or "" for each in models}:
            was_built = (trial := lost[name]) is None or trial.repeated
            if was_built and not self.files.exists(model_checksums(name)):
                raise damaged(self.files, self.trial(name).root, MISSING, START_OVER)

    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1 if isinstance(self.files, LocalFiles) else 16)
