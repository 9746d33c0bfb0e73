"""The records of a run folder. Each is a small JSON file that is written once."""

import math
import time
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from search_spaces.cells import Cell
from search_spaces.sweep import Report, Tracking
from trainables.store.addresses import without_credentials

FORMAT_VERSION = 3
SCORING_VERSION = 2

Stage = Literal["finetune", "reference", "search", "confirm", "downstream"]
Ending = Literal["completed", "pruned", "diverged", "failed"]
State = Literal["pending", "running", "paused"] | Ending
# A table's name → its rows.
Exhibits = dict[str, list[dict[str, Any]]]
Cause = Literal["error", "bad_input", "changed_input", "death", "stall", "memory", "disk"]
Role = Literal["original", "retrain"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Source(Record):
    """A model, pinned to its content."""

    name: str
    revision: str | None = None
    digest: str
    built_by: str | None = None
    """The trial that fine-tunes it from `name`, if it is not `name` itself."""


class Reference(Record):
    model: Source
    scored_by: str
    """The trial that holds its scores; the id is a hash of all that decides them."""
    finetune_steps: int = 0


class View(Record):
    """A figure of the winners' final metrics that are named `prefix/…`."""

    kind: Literal["grid", "matrix", "curve"]
    """`grid`: prefix/column, a row for each cell. `matrix`: prefix/row/column, a panel for each
    cell. `curve`: prefix/number or prefix/panel/number, a line for each cell."""
    prefix: str
    title: str
    x: str = ""
    y: str = ""
    """What the axes show."""


class TaskRecord(Record):
    """A downstream task or diagnostic of a cell."""

    key: str
    """A hash of all that decides its results, but the model's weights."""
    total: int
    unit: str
    reduced: tuple[str, ...] = ()
    data: str | None = None
    """A hash of the rows that it reads."""


class CellRecord(Cell):
    """A cell, with what was learned about it before the sweep started."""

    base: Source | None
    references: dict[Role, Reference]
    data: dict[str, str]
    """Hashes of the rows trained and scored on."""
    code: dict[str, str] = Field(default_factory=dict)
    """Hashes of the modules that define its plug-ins."""
    bf16: bool = False
    reduced: tuple[str, ...]
    """How its scores fall short of the benchmark's definition; empty if they do not."""
    metric: str
    mode: Literal["max", "min"]
    headline: tuple[str, ...]
    unit: str
    total: int
    prunable: bool
    against: Role = "retrain"
    """The reference model whose scores its own are measured against, if it has that one."""
    tradeoff: tuple[str, str] | None = ("mem", "util")
    views: tuple[View, ...] = ()
    cautions: tuple[str, ...] = ()
    harmless_cautions: tuple[str, ...] = ()
    """Those of `cautions` in which the text of no row was found."""
    ends_in_a_model: bool = True
    """Whether a trial's weights, put into Original, are all that its scores came from."""
    tasks: dict[str, TaskRecord] = Field(default_factory=dict)


class Manifest(Record):
    format_version: int = FORMAT_VERSION
    scoring_version: int = 1
    """The version of the scoring under which its scores hold."""
    key_version: int = 1
    """The version that its keys carry; older than `scoring_version` if no fix since has changed
    its scores."""
    replaced: bool = False
    """Whether a fix was found to change its scores, so that it was set aside and run again."""
    id: str
    name: str
    created: float = Field(default_factory=time.time)
    versions: dict[str, str]
    report: Report = Report()
    tracking: Tracking = Tracking()
    plugin_folders: tuple[str, ...] = ()
    """Where its plug-ins were found, if they were neither installed nor carried."""
    carries: bool | None = None
    """Whether the folder has a `carried.zip`. Formats 1 and 2 do not say."""
    sweep_file: str | None = None
    """The text of `sweep.yaml` as it was written, which a user may edit."""
    cells: tuple[CellRecord, ...]

    @field_validator("tracking")
    @classmethod
    def _without_credentials(cls, tracking: Tracking) -> Tracking:
        """When it is read too, since formats 1 and 2 kept some."""
        uri = tracking.uri and without_credentials(tracking.uri)
        return tracking.model_copy(update={"uri": uri})


class Trial(Record):
    id: str
    cell: str
    stage: Stage
    total: int
    lr: float | None = None
    seed: int = 0
    sampled: dict[str, Any] = Field(default_factory=dict)
    """Its draw from `search.space`."""
    score_at: tuple[int, ...] = ()
    """Units after which it is scored, besides each episode's last."""
    role: Role | None = None
    """Which reference model it builds, scores or evaluates."""
    task: str | None = None
    subject: str | None = None
    """At the downstream stage: the task's name, and the trial whose model it is run on."""
    confirms: str | None = None
    """The search trial that it repeats on another seed."""
    protected: bool = False
    """Whether it runs to the end whatever it scores."""
    repeated: bool = False
    """Whether it had completed once, and its folder was lost."""
    created: float = Field(default_factory=time.time)

    @property
    def competes(self) -> bool:
        """Whether it is one of its cell's own runs."""
        return self.stage in ("search", "confirm")


class Attempt(Record):
    halvings: int = 0
    """How often its micro-batch and scoring batch are halved, for lack of memory."""
    time: float = Field(default_factory=time.time)


class Step(Record):
    """One unit of a trial."""

    done: int
    epoch: int | None = None
    """Of a task that follows training, where 0 is before it."""
    logged: dict[str, float] = Field(default_factory=dict)
    lr_sum: float = 0.0
    final_lr_sum: float = 0.0
    metrics: dict[str, float] | None = None
    examples: str | None = None
    """The file of per-example scores behind `metrics`, within the trial's folder."""
    examples_checksum: str | None = None
    train_seconds: float = 0.0
    score_seconds: float = 0.0
    peak_bytes: int | None = None
    """The most that any rank has held in this attempt: GPU memory, or else resident memory."""
    exhibits: Exhibits = Field(default_factory=dict)
    resampled: dict[str, str] = Field(default_factory=dict)
    """On a plug-in benchmark's last step: a metric → its value on each resampling of the rows."""
    last: bool = False
    stop_reason: str | None = None
    time: float = Field(default_factory=time.time)

    @field_validator("logged", mode="before")
    @classmethod
    def _only_finite(cls, logged: Any) -> Any:
        """JSON has no other numbers: formats 1 and 2 hold `null` in their place."""
        if not isinstance(logged, dict):
            return logged
        return {k: v for k, v in logged.items() if v is not None and math.isfinite(float(v))}

    @property
    def position(self) -> int:
        """Where it stands on a curve."""
        return self.done if self.epoch is None else self.epoch


class Outcome(Record):
    state: Ending | Literal["paused"]
    cause: Cause | None = None
    reason: str | None = None
    traceback: str | None = None
    done: int | None = None
    """How many steps were stored by then. Formats 1 and 2 do not say."""
    time: float = Field(default_factory=time.time)


class IndexEntry(Record):
    """A trial and its latest outcome, kept outside its folder and rewritten with each."""

    trial: Trial
    attempt: int = 0
    outcome: Outcome | None = None


class BuiltModel(Record):
    files: dict[str, str]
    """Each file's name → its checksum."""


class Checkpoint(Record):
    """Written last, so that its files are whole if it exists."""

    done: int
    files: str
    """Their folder, within the trial's."""
    sharding: str
    """How the optimizer's state was split. It loads only into the same."""


@dataclass(frozen=True)
class History:
    """All that the folder holds about one trial."""

    trial: Trial
    attempts: int = 0
    steps: tuple[Step, ...] = ()
    outcome: Outcome | None = None
    """Of the latest attempt."""
    pause: str | None = None
    """Why the latest attempt stopped short, to go on when the sweep is resumed."""

    @property
    def state(self) -> State:
        if self.outcome:
            return self.outcome.state
        if self.pause:
            return "paused"
        return "running" if self.attempts else "pending"

    @property
    def done(self) -> int:
        return self.steps[-1].done if self.steps else 0

    @property
    def metrics(self) -> dict[str, float]:
        """The latest scores."""
        return next((step.metrics for step in reversed(self.steps) if step.metrics), {})
