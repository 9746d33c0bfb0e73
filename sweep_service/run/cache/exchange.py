"""Copying reference models, their scores and frozen values between a run folder and the cache."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from search_spaces.errors import BadInput
from sweep_service.run.cache import keys
from sweep_service.run.cache.entries import Entries, Miss
from sweep_service.run.cache.places import Places, is_private
from sweep_service.scheduling.references import reference_trials
from trainables.modeling.devices import select_device
from trainables.runtime import sharing
from trainables.store.checksums import write_record
from trainables.store.folder import RunFolder
from trainables.store.layout import CACHE, model_checksums_path
from trainables.store.records import BuiltModel, CellRecord, History, Outcome, Step, Trial

_EXAMPLES, _VALUES = "examples.jsonl", "values.safetensors"
# How long a sweep that is being stopped waits for a copy.
_STOP_SECONDS = 3


class SharedCache:
    """One run folder's dealings with the cache that all of a user's sweeps share. It needs no Ray.

        cache = SharedCache(folder, project_folder(spec), has_gpu)
        cache.fill()  # Once the folder has its manifest, and before `SweepState` reads it.
        ...           # Run the trials that are left.
        cache.keep()

    Only the holder of the folder's lease may call these. All that it gets are copies, so the folder
    stands alone. Without a `project`, nothing that is private is shared. A cache that cannot be
    written costs a warning, and never the sweep.
    """

    def __init__(
        self,
        folder: RunFolder,
        project: Path | None,
        has_gpu: bool,
        log: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._folder, self._has_gpu, self._log = folder, has_gpu, log
        self._places = Places.find(project)
        self._cells = folder.manifest.cells if self._places.all else ()
        # Taken now, as the trials' inputs are: the files may be edited while the sweep runs.
        by_scoring = {cell.scoring: cell for cell in self._cells}
        self._plugins = {scoring: keys.plugin_inputs(c) for scoring, c in by_scoring.items()}
        self._private = {c.id: (is_private(c), is_private(c, "method")) for c in self._cells}
        # What was scored before now may have read other files than these.
        given_files = (c for c in self._cells if c.settings.benchmark.name in c.plugin_paths)
        scorings = {name for cell in given_files for name in cell.scoring}
        self._settled = {name for name in scorings if folder.trial(name).step(1)}
        """Trials and values that `keep` need not look at again."""
        self._warned: set[str] = set()

    def fill(self) -> list[str]:
        """Copy in all that the folder lacks and the cache has. Returns the ids of those trials."""
        taken, asked = [], set()
        for cell, trial in self._reference_trials():
            stored = self._folder.trial(trial.id)
            if stored.has_records or stored.index_entry():
                continue
            if (name := self._key(cell, trial)) and name not in asked:
                asked.add(name)
                if any(self._take(entries, name, trial) for entries in self._places.all):
                    taken.append(trial)
        for prefix in {prefix for _, _, prefix in self._frozen_groups()}:
            self._take_frozen(prefix)
        if taken:
            parts = (f"{str(t.role).title()}'s {_KINDS[t.stage]}" for t in taken)
            self._log(f"From the shared cache: {', '.join(dict.fromkeys(parts))}.")
        if self._places.project and any(private for private, _ in self._private.values()):
            with self._warning():  # `sweep resume` uses a project's cache only if it exists.
                self._places.project.create()
        return [trial.id for trial in taken]

    def keep(self) -> None:
        """Copy out all that the folder has finished and the cache lacks."""
        for cell, trial in self._reference_trials():
            with self._warning():
                self._keep_trial(cell, trial)
        with self._warning():
            for cell, group, prefix in self._frozen_groups():
                self._keep_frozen(cell, group, prefix)

    @contextmanager
    def keeping(self) -> Iterator[Callable[[History], None]]:
        """Yield a listener for `SweepState`, and `keep` in a thread as the trials get on.

        So other sweeps need not wait for this one's end, and a large model holds up no trial.
        """
        due: queue.SimpleQueue[bool] = queue.SimpleQueue()
        seen: set[str] = set()

        def work() -> None:
            while due.get():
                if due.empty():
                    self.keep()
            self.keep()

        def listen(history: History) -> None:
            trial = history.trial
            # A cell's frozen values are there once any of its trials has a step.
            name = trial.cell if trial.runs_method else trial.id
            is_ready = history.steps if trial.runs_method else history.state == "completed"
            if is_ready and not trial.task and name not in seen:
                seen.add(name)
                due.put(True)

        (thread := threading.Thread(target=work, daemon=True)).start()
        patience: float | None = _STOP_SECONDS
        try:
            yield listen
            patience = None
        finally:
            due.put(False)
            thread.join(patience)

    def _reference_trials(self) -> Iterator[tuple[CellRecord, Trial]]:
        """Each comes after those that it depends on."""
        for cell in self._cells:
            trials = [reference.trial for reference in reference_trials(cell)]
            for trial in sorted(trials, key=lambda t: (t.stage, t.id != cell.reference_trial)):
                yield cell, trial

    def _frozen_groups(self) -> Iterator[tuple[CellRecord, str, str]]:
        seen = set()
        for cell in self._cells:
            for group in sharing.frozen_groups(cell):
                if (same := (group, self._device(cell), self._private[cell.id])) not in seen:
                    seen.add(same)
                    if prefix := keys.frozen_prefix(self._folder, cell, group, self._device(cell)):
                        yield cell, group, prefix

    def _device(self, cell: CellRecord) -> str:
        return select_device(cell.settings.train.device, self._has_gpu)

    def _key(self, cell: CellRecord, trial: Trial) -> str | None:
        assert trial.role
        if trial.stage == "finetune":
            return keys.model_key(cell, trial.role, self._device(cell))
        if (plugin := self._plugins[cell.scoring]) is None:
            return None
        return keys.scores_key(self._folder, cell, trial.role, self._device(cell), plugin)

    def _take(self, entries: Entries, name: str, trial: Trial) -> bool:
        """The files go in before the records. A trial whose records a kill cuts short just runs."""
        files, stored = self._folder.files, self._folder.trial(trial.id)
        try:
            entry = entries.read(name)
            if trial.stage == "finetune":
                if files.exists(stored.model):  # A kill came between the files and the records.
                    files.remove(stored.model)
                with files.staging(stored.model) as draft:
                    for file in entry.files:
                        entries.copy(name, entry, file, draft / file)
                write_record(files, model_checksums_path(trial.id), BuiltModel(files=entry.files))
            else:
                with files.staging(stored.path(str(entry.steps[-1].examples))) as draft:
                    entries.copy(name, entry, _EXAMPLES, draft)
        except Miss:
            return False
        stored.create(trial.model_copy(update={"source": "cache"}))
        stored.start(1)
        for step in entry.steps:
            stored.add_step(_without_costs(step))
        stored.end(1, Outcome(state="completed"))
        return True

    def _take_frozen(self, prefix: str) -> None:
        files = self._folder.files
        for entries in self._places.all:
            for name in entries.names(prefix):
                if not files.exists(path := f"{CACHE}/{name.removeprefix(prefix)}.safetensors"):
                    with suppress(Miss), files.staging(path) as draft:
                        entries.copy(name, entries.read(name), _VALUES, draft)

    def _keep_trial(self, cell: CellRecord, trial: Trial) -> None:
        folder, stored = self._folder, self._folder.trial(trial.id)
        if trial.id in self._settled or not (history := keys.completed(folder, trial.id)):
            return
        if history.trial.cell != cell.id:  # Cells that share it may differ in device.
            return
        self._settled.add(trial.id)
        # It may come from an earlier release, or from a node with other libraries.
        code = sharing.reference_environment(cell, self._device(cell))
        if any(step.made_with != code for step in history.steps):
            return
        name, last = self._key(cell, trial), history.steps[-1]
        if not (name and (entries := self._lacking(name, self._private[cell.id][0]))):
            return
        if trial.stage == "reference":
            if keys.plugin_inputs(cell) == self._plugins[cell.scoring]:
                with folder.files.fetch(stored.path(str(last.examples))) as local:
                    expected = {_EXAMPLES: str(last.examples_checksum)}
                    entries.add(name, {_EXAMPLES: local}, history.steps, expected)
        elif built := keys.built_files(folder, trial.id):
            with folder.files.fetch(stored.model) as local:
                entries.add(name, {file: local / file for file in built}, history.steps, built)

    def _keep_frozen(self, cell: CellRecord, group: str, prefix: str) -> None:
        files = self._folder.files
        for file in sharing.marked_values(files, group):
            name, path = prefix + Path(file).stem, f"{CACHE}/{file}"
            entries = name not in self._settled and self._lacking(name, self._private[cell.id][1])
            if entries and sharing.is_made_here(files, path, self._device(cell)):
                with files.fetch(path) as local:
                    entries.add(name, {_VALUES: local})
            self._settled.add(name)

    def _lacking(self, name: str, private: bool) -> Entries | None:
        """Where to store an entry, unless it is stored already."""
        is_stored = any(entries.has(name) for entries in self._places.all)
        return None if is_stored else self._places.to_store(private)

    @contextmanager
    def _warning(self) -> Iterator[None]:
        try:
            yield
        except (OSError, BadInput) as error:
            if (kind := type(error).__name__) not in self._warned:
                self._warned.add(kind)
                self._log(f"Warning: a result was not added to the shared cache: {error}.")


_KINDS = {"finetune": "weights", "reference": "scores"}


def _without_costs(step: Step) -> Step:
    """The report counts what this sweep spent."""
    costs = {"train_seconds": 0.0, "score_seconds": 0.0, "peak_bytes": None, "time": time.time()}
    return step.model_copy(update=costs)
