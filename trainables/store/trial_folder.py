"""One trial's records and files.

Its entry in `trial-index/` repeats its first record and its latest outcome. The entry is written
after them, so a kill can leave it behind but never ahead. It shows that a trial whose folder is
gone had ended, and stands in for either record if that is lost.
"""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from re import Pattern
from typing import Any

from trainables.store import layout
from trainables.store.checksums import AnyRecord, checksum, read_file, read_record, write_record
from trainables.store.corruption import CHANGED, MISSING, CorruptFile, corrupt_file
from trainables.store.files.base import Files
from trainables.store.records import (
    Attempt,
    Checkpoint,
    History,
    IndexEntry,
    Outcome,
    Record,
    Step,
    Trial,
)

# A driver may write between two of a reader's requests. Only an error that persists is corruption.
_READS = 3
_RESUMED = ("failed", "paused")
_WEIGHTS_DROPPED = "weights-dropped"
_PAUSE_REQUEST = "pause-request"


class TrialFolder:
    """Reads and writes the records in `trials/ID/`.

    The driver writes `trial.json`, `attempts/` and `outcomes/`. Rank 0 writes `steps/`,
    `examples/`, the checkpoints and the weights.
    """

    def __init__(self, files: Files, trial_id: str) -> None:
        self._files, self._id, self.root = files, trial_id, f"{layout.TRIALS}/{trial_id}"
        self.weights = self.path("weights.safetensors")
        """The trained weights of a completed trial that may still win."""
        self.model = self.path("model")
        """The Hugging Face model that a reference fine-tune built."""

    def snapshot(self, done: int) -> str:
        """The weights that a method asked to keep on the way."""
        return self.path(f"snapshots/{done:06}.safetensors")

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def record(self) -> Trial:
        try:
            return self._read("trial.json", Trial)
        except CorruptFile:
            if entry := self.index_entry():
                return entry.trial
            raise

    def index_entry(self) -> IndexEntry | None:
        with suppress(CorruptFile):
            return read_record(self._files, layout.index_entry_path(self._id), IndexEntry)
        return None

    @property
    def has_records(self) -> bool:
        kinds = ("attempts", "outcomes", "steps")
        return self._files.exists(self.path("trial.json")) or any(map(self._numbers, kinds))

    @property
    def is_a_copy(self) -> bool:
        """Whether it holds another trial's records, under a name that the product did not give."""
        with suppress(ValueError, KeyError, TypeError):
            return json.loads(read_file(self._files, self.path("trial.json")))["id"] != self._id
        return False

    def history(self) -> History:
        """All of its records, checked. Raises `CorruptFile` if any is lost or changed."""
        for _ in range(_READS - 1):
            with suppress(CorruptFile):
                return self._history()
        return self._history()

    def create(self, trial: Trial) -> None:
        """Store a new trial."""
        self._write("trial.json", trial)
        self._index(IndexEntry(trial=trial))

    def recreate(self, trial: Trial) -> None:
        """Start a lost trial afresh. Its index entry goes first, as that holds its old ending."""
        self._index(IndexEntry(trial=trial))
        self._write("trial.json", trial)

    def restore(self, history: History) -> None:
        """Rewrite its first record, its outcome or its index entry, if any of them is lost."""
        records: dict[str, Record] = {"trial.json": history.trial}
        if history.outcome:
            records[_outcome_name(history.attempts)] = history.outcome
        for name, record in records.items():
            try:
                self._read(name, type(record))
            except CorruptFile:
                self._write(name, record)
        entry, outcome = self.index_entry(), history.outcome
        if outcome and outcome.done is None:
            outcome = outcome.model_copy(update={"done": history.done})
        if not entry or (outcome and entry.outcome != outcome):
            self._index(IndexEntry(trial=history.trial, attempt=history.attempts, outcome=outcome))

    def start(self, attempt: int, halvings: int = 0) -> None:
        """Record the start of an attempt."""
        self._write(f"attempts/{attempt:04}.json", Attempt(halvings=halvings))

    def start_second_chance(self, attempt: int, halvings: int, done: int) -> Attempt:
        """Record that a trial which was pruned after `done` units goes on.

        Until its index entry is rewritten it still counts as pruned, and is chosen again.
        """
        saved = checkpoint.done if (checkpoint := self.checkpoint()) else 0
        record = Attempt(halvings=halvings, pruned_at=done, repeated_units=done - saved)
        self._write(f"attempts/{attempt:04}.json", record)
        self._index(IndexEntry(trial=self.record(), attempt=attempt))
        return record

    def is_asked_to_save(self, attempt: int) -> bool:
        """Whether the driver has pruned this attempt, and wants a checkpoint of it."""
        name = _outcome_name(attempt)
        return self._files.exists(self.path(name)) and self._read(name, Outcome).saves_checkpoint

    def ask_to_pause(self, attempt: int, reason: str) -> None:
        """Have the attempt end after the unit that it is in, so that a later one can go on."""
        self._files.write(self.path(_PAUSE_REQUEST), f"{attempt} {reason}")

    def requested_pause(self, attempt: int) -> Outcome | None:
        """The outcome with which the driver has asked this attempt to end, if it has."""
        with suppress(FileNotFoundError):
            number, _, reason = self._files.read(self.path(_PAUSE_REQUEST)).partition(b" ")
            if number == b"%d" % attempt:
                return Outcome(state="paused", reason=reason.decode(errors="replace"))
        return None

    def drop_pause_request(self) -> None:
        self._files.remove(self.path(_PAUSE_REQUEST))

    def attempt(self, attempt: int) -> Attempt:
        return self._read(f"attempts/{attempt:04}.json", Attempt)

    def outcomes(self) -> dict[int, Outcome]:
        """How each attempt ended. A trial that was pruned before its first has the number 0."""
        return {n: self._read(_outcome_name(n), Outcome) for n in self._numbers("outcomes")}

    def write_heartbeat(self) -> None:
        """Show that an attempt is making progress."""
        self._files.write(self.path("pulse"), str(time.time()))

    def read_heartbeat(self) -> bytes | None:
        try:
            return self._files.read(self.path("pulse"))
        except FileNotFoundError:
            return None

    def end(self, attempt: int, outcome: Outcome) -> Outcome:
        """Store an attempt's outcome, with the number of steps that there are, and return it."""
        outcome = outcome.model_copy(update={"done": max(self._numbers("steps"), default=0)})
        self._write(_outcome_name(attempt), outcome)
        self._index(IndexEntry(trial=self.record(), attempt=attempt, outcome=outcome))
        return outcome

    def add_step(self, step: Step) -> Step:
        """Store a step. If an earlier attempt got this far, its record stands and is returned."""
        if (earlier := self.step(step.done)) and (earlier.last or not step.last):
            return earlier
        # On a device that does not repeat itself, a method may stop sooner than it did before.
        for done in reversed(self._numbers("steps")) if earlier else ():
            if done > step.done:
                self._files.remove(self.path(_step_name(done)))
        if step.examples and not step.examples_checksum:
            content = read_file(self._files, self.path(step.examples))
            step = step.model_copy(update={"examples_checksum": checksum(content)})
        self._write(_step_name(step.done), step)
        return step

    def step(self, done: int) -> Step | None:
        name = _step_name(done)
        return self._read(name, Step) if self._files.exists(self.path(name)) else None

    def add_examples(self, done: int, attempt: int, examples: Sequence[dict[str, Any]]) -> str:
        name = _examples_name(done, attempt)
        self._files.write(self.path(name), as_json_lines(examples))
        return name

    def examples(self, step: Step | None = None) -> list[dict[str, Any]]:
        """The per-example scores of a step; of the last, by default."""
        step = step or self.history().steps[-1]
        assert step.examples
        path, expected = self.path(step.examples), step.examples_checksum
        content = read_file(self._files, path)
        if checksum(content) == expected if expected else content.endswith(b"\n"):
            with suppress(ValueError):
                return [json.loads(line) for line in content.splitlines()]
        raise corrupt_file(self._files, path, CHANGED)

    def checkpoint(self) -> Checkpoint | None:
        """None also if its commit is damaged, since starting over gives the same result."""
        for done in self._numbers("commits")[-1:]:
            with suppress(CorruptFile):
                return self._read(f"commits/{done:06}.json", Checkpoint)
        return None

    def commit(self, checkpoint: Checkpoint) -> None:
        """Publish a checkpoint whose files are written, and drop the others."""
        name = f"commits/{checkpoint.done:06}.json"
        self._write(name, checkpoint)
        self._drop("commits", layout.COMMIT, name)
        self._drop("checkpoints", layout.CHECKPOINT_FILE, f"{checkpoint.files}/")

    def drop_final_weights(self) -> None:
        """Remove a completed trial's weights, and say so, since it may come to need them again."""
        self._files.write(self.path(_WEIGHTS_DROPPED), "")
        self.drop_weights()

    def drop_weights(self) -> None:
        self._files.discard(self._files.sizes(self.weights).keys() & {self.weights})
        self._drop("snapshots", layout.SNAPSHOT)

    def drop_checkpoints(self) -> None:
        self._drop("commits", layout.COMMIT)
        self._drop("checkpoints", layout.CHECKPOINT_FILE)
        self._files.discard(self._files.sizes(self.path("pulse")).keys() & {self.path("pulse")})

    def _history(self) -> History:
        # The outcome is read before the steps, so that none is missed which came before it.
        trial, (attempts, outcome) = self.record(), self._latest_attempt()
        numbers = self._numbers("steps")
        count = max([*numbers, (outcome and outcome.done) or 0])
        steps = tuple(self._read(_step_name(done), Step) for done in range(1, count + 1))
        for done, step in enumerate(steps, 1):
            if step.done != done:
                raise corrupt_file(self._files, self.path(_step_name(done)), CHANGED)
        is_done = bool(steps) and steps[-1].last
        if outcome is None and is_done:  # Nothing else can follow a last step.
            fields = {"reason": steps[-1].stop_reason, "time": steps[-1].time, "done": count}
            outcome = Outcome.model_validate({"state": "completed"} | fields)
        elif outcome and outcome.done is None and self._lacks_a_step(outcome, attempts, steps):
            raise corrupt_file(self._files, self.path(_step_name(count + 1)), MISSING)
        state = outcome and outcome.state
        chances = self._second_chances(attempts)
        return History(
            trial,
            attempts,
            steps,
            outcome=None if state == "paused" else outcome,
            pause=outcome.reason if outcome and state == "paused" else None,
            pruned_at=chances[-1].pruned_at if chances else None,
            repeated_units=sum(chance.repeated_units for chance in chances),
            weights_dropped=is_done and self._files.exists(self.path(_WEIGHTS_DROPPED)),
        )

    def _second_chances(self, attempts: int) -> list[Attempt]:
        """The attempts that followed a pruning. Losing one loses no score, so that is no error."""
        following = []
        for ended in self._numbers("outcomes"):
            if ended < attempts:
                with suppress(CorruptFile):
                    following.append(self.attempt(ended + 1))
        return [attempt for attempt in following if attempt.pruned_at is not None]

    def _latest_attempt(self) -> tuple[int, Outcome | None]:
        ended = self._numbers("outcomes")
        attempts = max([0, *self._numbers("attempts"), *ended])
        try:
            outcome = self._read(_outcome_name(attempts), Outcome) if attempts in ended else None
        except CorruptFile:
            if indexed := self._indexed_outcome(attempts):
                return indexed
            raise
        may_be_later = outcome is None or outcome.state in _RESUMED
        return (may_be_later and self._indexed_outcome(attempts)) or (attempts, outcome)

    def _indexed_outcome(self, attempts: int) -> tuple[int, Outcome] | None:
        """Unless a later attempt has begun. One that follows a final entry is a copy."""
        if (entry := self.index_entry()) and (outcome := entry.outcome):
            is_latest = entry.attempt >= attempts or outcome.state not in _RESUMED
            return (entry.attempt, outcome) if is_latest else None
        return None

    def _lacks_a_step(self, outcome: Outcome, attempt: int, steps: Sequence[Step]) -> bool:
        """As far as can be told from an outcome of format 1 or 2, which does not count them."""
        if outcome.state == "completed":
            return not (steps and steps[-1].last)
        following = self.path(_examples_name(len(steps) + 1, attempt))
        return outcome.state == "pruned" and self._files.exists(following)

    def _drop(self, folder: str, pattern: Pattern[str], kept: str | tuple[()] = ()) -> None:
        names = (path[len(self.root) + 1 :] for path in self._files.sizes(self.path(folder)))
        stale = (name for name in names if pattern.fullmatch(name) and not name.startswith(kept))
        self._files.discard(map(self.path, stale))

    def _numbers(self, subfolder: str) -> list[int]:
        return layout.record_numbers(subfolder, self._files.names(self.path(subfolder)))

    def _read(self, name: str, record_class: type[AnyRecord]) -> AnyRecord:
        return read_record(self._files, self.path(name), record_class)

    def _write(self, name: str, record: Record) -> None:
        write_record(self._files, self.path(name), record)

    def _index(self, entry: IndexEntry) -> None:
        write_record(self._files, layout.index_entry_path(self._id), entry)


def as_json_lines(rows: Sequence[dict[str, Any]]) -> str:
    return "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows)


def _step_name(done: int) -> str:
    return f"steps/{done:06}.json"


def _outcome_name(attempt: int) -> str:
    return f"outcomes/{attempt:04}.json"


def _examples_name(done: int, attempt: int) -> str:
    return f"examples/{done:06}-{attempt}.jsonl"
