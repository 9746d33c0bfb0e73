"""The run folder: the one truth from which scheduling, tracking and reports are derived."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

from search_spaces.errors import BadInput
from trainables.store.files import Files
from trainables.store.records import (
    FORMAT_VERSION,
    Attempt,
    CellRecord,
    Checkpoint,
    History,
    Manifest,
    Outcome,
    Record,
    Step,
    Trial,
)

MANIFEST = "manifest.json"
AnyRecord = TypeVar("AnyRecord", bound=Record)


class RunFolder:
    def __init__(self, url: str) -> None:
        self.files = Files(url)

    @property
    def holds_a_sweep(self) -> bool:
        return self.files.exists(MANIFEST)

    @cached_property
    def manifest(self) -> Manifest:
        where = self.files.url
        if not self.holds_a_sweep:
            raise BadInput(f"{where} holds no sweep; name the folder that was given to --out")
        try:
            stored = json.loads(self.files.read(MANIFEST))
            version = stored["format_version"]
        except (ValueError, KeyError, TypeError):
            raise BadInput(f"{where}/{MANIFEST} is not a sweep's manifest") from None
        if version > FORMAT_VERSION:
            raise BadInput(
                f"{where} is in format {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade sweep-service"
            )
        return Manifest.model_validate(stored)

    @cached_property
    def cells(self) -> dict[str, CellRecord]:
        return {cell.id: cell for cell in self.manifest.cells}

    def describe(self, manifest: Manifest, sweep_file: str) -> None:
        self.manifest = manifest
        vars(self).pop("cells", None)
        self.files.write(MANIFEST, manifest.model_dump_json(indent=1))
        self.files.write("sweep.yaml", sweep_file)

    def trial(self, trial_id: str) -> "TrialFolder":
        return TrialFolder(self.files, trial_id)

    def histories(self) -> dict[str, History]:
        """Every trial, in the order of issue."""
        folders = (self.trial(name) for name in self.files.names("trials"))
        found = [folder.history() for folder in folders if folder.issued]
        return {each.trial.id: each for each in sorted(found, key=lambda each: each.trial.created)}


class TrialFolder:
    def __init__(self, files: Files, trial_id: str) -> None:
        self._files, self._root = files, f"trials/{trial_id}"
        self.weights = self.path("weights.safetensors")
        """The trained weights of a completed trial that may still win."""
        self.model = self.path("model")
        """The Hugging Face model that a reference fine-tune built."""

    def path(self, name: str) -> str:
        return f"{self._root}/{name}"

    @property
    def issued(self) -> bool:
        return self._files.exists(self.path("trial.json"))

    def record(self) -> Trial:
        return self._read("trial.json", Trial)

    def history(self) -> History:
        attempts = len(self._names("attempts"))
        ending = f"outcomes/{attempts:04}.json"
        outcome = self._read(ending, Outcome) if self._files.exists(self.path(ending)) else None
        steps = tuple(self._read(f"steps/{name}", Step) for name in self._names("steps"))
        return History(self.record(), attempts, steps, outcome)

    def issue(self, trial: Trial) -> None:
        self._write("trial.json", trial)

    def start(self, attempt: int) -> None:
        self._write(f"attempts/{attempt:04}.json", Attempt())

    def end(self, attempt: int, outcome: Outcome) -> None:
        self._write(f"outcomes/{attempt:04}.json", outcome)

    def add_step(self, step: Step) -> Step:
        """Store a step. If an earlier attempt got this far, its record stands and is returned."""
        name = f"steps/{step.done:06}.json"
        if self._files.exists(self.path(name)):
            return self._read(name, Step)
        self._write(name, step)
        return step

    def add_examples(self, done: int, attempt: int, examples: Sequence[dict[str, Any]]) -> str:
        name = f"examples/{done:06}-{attempt}.jsonl"
        self._files.write(self.path(name), as_json_lines(examples))
        return name

    def examples(self, step: Step | None = None) -> list[dict[str, Any]]:
        """The per-example scores of a step; of the last, by default."""
        step = step or self.history().steps[-1]
        assert step.examples
        return [
            json.loads(line) for line in self._files.read(self.path(step.examples)).splitlines()
        ]

    def checkpoint(self) -> Checkpoint | None:
        commits = self._names("commits")
        return self._read(f"commits/{commits[-1]}", Checkpoint) if commits else None

    def commit(self, checkpoint: Checkpoint) -> None:
        """Publish a checkpoint whose files are written, and drop the others."""
        name = f"{checkpoint.done:06}.json"
        self._write(f"commits/{name}", checkpoint)
        for kind, kept in (("commits", f"commits/{name}"), ("checkpoints", checkpoint.files)):
            for other in self._names(kind):
                if f"{kind}/{other}" != kept:
                    self._files.remove(self.path(f"{kind}/{other}"))

    def drop_checkpoints(self) -> None:
        self._files.remove(self.path("commits"))
        self._files.remove(self.path("checkpoints"))

    def _names(self, kind: str) -> list[str]:
        return self._files.names(self.path(kind))

    def _read(self, name: str, kind: type[AnyRecord]) -> AnyRecord:
        return kind.model_validate_json(self._files.read(self.path(name)))

    def _write(self, name: str, record: Record) -> None:
        self._files.write(self.path(name), record.model_dump_json())


def as_json_lines(rows: Sequence[dict[str, Any]]) -> str:
    return "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows)
