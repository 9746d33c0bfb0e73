"""The records of a run folder. Each is a small JSON file that is written once."""

import json
import math
import time
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from search_spaces.loading.cells import Cell
from search_spaces.schema.find_paths import portable_key_fields
from search_spaces.schema.metrics import Metric
from search_spaces.schema.sweep import Report, Tracking
from search_spaces.schema.tasks.attacks import Attack
from search_spaces.schema.tasks.figures import Figure

FORMAT_VERSION = 5
SCORING_VERSION = 3

Stage = Literal["finetune", "reference", "search", "confirm", "downstream"]
FinalState = Literal["completed", "pruned", "diverged", "failed"]
State = Literal["pending", "running", "paused"] | FinalState
Rows = list[dict[str, Any]]
# A table's name → its rows.
Exhibits = dict[str, Rows]
# The exhibits with a meaning of their own: the last step's sample answers, which the runtime
# records; and the rows that did not fit in a method's context, of which the report warns.
GENERATIONS, DROPPED_CONTEXT = "generations", "dropped_context"
# Begins the keys of `CellRecord.data` for the rows that a method reads for itself.
METHOD_DATA_PREFIX = "method."
# In `CellRecord.data`, for requests in turn: what `episodes` would be if they came at once.
EPISODES_AT_ONCE = "episodes_at_once"
# `code` is an error that the same code would raise again; `error` is any other.
Cause = Literal["error", "code", "bad_input", "changed_input", "death", "stall", "memory", "disk"]
Role = Literal["original", "retrain"]


class Record(BaseModel):
    """The base of all records. Fields that a later release adds are ignored."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class ModelSource(Record):
    """A model, pinned to its content."""

    name: str
    revision: str | None = None
    digest: str
    built_by: str | None = None
    """The trial that fine-tunes it from `name`, if it is not `name` itself."""


class Reference(Record):
    """Original or Retrain, as a cell uses it."""

    model: ModelSource
    scored_by: str
    """The trial that holds its scores; the id is a hash of all that decides them."""
    finetune_steps: int = 0
    imported: bool = False
    """Whether its scores were read from a log, which `model` then names. It has no weights."""


class View(Record):
    """Asks the report for a figure of the winners' final metrics that are named `prefix/…`.

    A benchmark that gives the metrics `accuracy/easy` and `accuracy/hard` may declare:

        views = (View(kind="grid", prefix="accuracy", title="Accuracy by difficulty"),)
    """

    kind: Literal["grid", "matrix", "curve"]
    """`grid`: prefix/column, a row for each cell. `matrix`: prefix/row/column, a panel for each
    cell. `curve`: prefix/number or prefix/panel/number, a line for each cell."""
    prefix: str
    title: str
    x: str = ""
    y: str = ""
    """What the axes show."""
    table: Literal["open", "folded", "none"] | None = None
    """How the table of its numbers is shown. If unset, a grid's is open and any other folded."""


class TaskRecord(Record):
    """A downstream task or diagnostic of a cell."""

    key: str
    """A hash of all that decides its results, but the model's weights."""
    total: int
    unit: str
    reduced: tuple[str, ...] = ()
    data: str | None = None
    """A hash of the rows that it reads."""
    views: tuple[View | Figure, ...] | None = None
    definitions: tuple[Metric, ...] = ()
    attacks: tuple[Attack, ...] = ()
    warnings: dict[str, str] = Field(default_factory=dict)
    """As the task declared them, so that a report needs none of its code."""
    references: tuple[Role, ...] = ()
    """The reference models that it loads, beside the model that it is run on."""


class CellRecord(Cell):
    """A cell, with what was learned about it before the sweep started."""

    base: ModelSource | None
    references: dict[Role, Reference]
    data: dict[str, str]
    """Hashes of the rows trained and scored on."""
    code: dict[str, str] = Field(default_factory=dict)
    """By import path, a hash of the code that each of its plug-ins can reach."""
    kept_hashes: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """For a plug-in whose keys hold a hash of its whole files, from formats 1 to 4: the hash of the
    code that it could reach in those files, and then that older hash."""
    plugin_data: dict[str, str] = Field(default_factory=dict)
    """By dotted key, hashes of the files in a plug-in method's or optimizer's data paths."""
    row_kinds: dict[str, str] = Field(default_factory=dict)
    """Hashes of the classes of the `test` rows, and of those that each reference is built from."""
    shares_scores: bool = False
    bf16: bool = False
    reduced: tuple[str, ...]
    """How its scores fall short of the benchmark's definition; empty if they do not."""
    metric: str
    mode: Literal["max", "min"]
    headline: tuple[str, ...]
    chosen_on_validation: bool = False
    """Whether `metric` is measured on validation rows."""
    test_metric: str | None = None
    """If so, the metric that cells are compared on; `headline[0]` if unset."""
    floors: dict[str, float] = Field(default_factory=dict)
    """`search.keep`, by the metrics that it is checked on."""
    unit: str
    total: int
    prunable: bool
    against: Role = "retrain"
    """The reference model whose scores its own are measured against, if it has that one."""
    tradeoff: tuple[str, str] | None = None
    views: tuple[View, ...] = ()
    definitions: tuple[Metric, ...] = ()
    """As a plug-in benchmark declared them."""
    cautions: tuple[str, ...] = ()
    harmless_cautions: tuple[str, ...] = ()
    """Those of `cautions` in which the text of no row was found."""
    ends_in_a_model: bool = True
    """Whether a trial's weights, put into Original, are all that its scores came from."""
    tasks: dict[str, TaskRecord] = Field(default_factory=dict)
    left_out: dict[str, str] = Field(default_factory=dict)
    """The optional tasks that cannot run, each with the reason. `settings` does not have them."""
    earlier_winners: tuple[str, ...] = ()
    """The trials that had won before its search was changed. They keep their weights."""
    version: int = 1
    """Counts the edits to its plug-ins after which it was run again."""

    @property
    def versioned_id(self) -> str:
        """Begins the ids of this version's trials. No cell's id holds `--`."""
        return self.id if self.version == 1 else f"{self.id}--v{self.version}"

    @property
    def left_out_notes(self) -> list[str]:
        return [f"{name} is left out, as {reason}" for name, reason in self.left_out.items()]

    @property
    def reference_trial_ids(self) -> set[str]:
        """The trials that build and score its Original and Retrain."""
        pairs = ((ref.scored_by, ref.model.built_by) for ref in self.references.values())
        return {name for pair in pairs for name in pair if name}

    @property
    def problem(self) -> str:
        """Equal for cells whose benchmark has the same settings and training rows, at any path."""
        settings = portable_key_fields(self.settings.benchmark, frozenset(self.unkeyed_arguments))
        return json.dumps([settings, self.data.get("episodes")], sort_keys=True, default=str)

    @property
    def criterion(self) -> str:
        """Equal for cells whose winners are chosen alike, on one benchmark, and so compare."""
        return f"{self.problem} {self.mode} {self.metric} {sorted(self.floors.items())}"

    @property
    def scoring(self) -> frozenset[str]:
        """Equal for cells that are scored alike, against the same Original and Retrain.

        The id of a trial that scores a reference model is a hash of all that decides scores.
        """
        return frozenset(reference.scored_by for reference in self.references.values())

    @property
    def compared_metric(self) -> str:
        """A rate that was chosen on validation rows is judged on the test rows."""
        return (self.test_metric or self.headline[0]) if self.chosen_on_validation else self.metric

    @property
    def reference_trial(self) -> str | None:
        """The trial that holds the scores which this cell's are measured against, if any."""
        reference = self.references.get(self.against)
        return reference.scored_by if reference else None

    @property
    def attacks(self) -> dict[str, tuple[Attack, ...]]:
        """By downstream task, for those that have any. An older folder has them in its settings."""
        tasks = self.settings.downstream.enabled
        found = {n: self.tasks[n].attacks or tasks[n].attacks for n in tasks if n in self.tasks}
        return {name: attacks for name, attacks in found.items() if attacks}

    @property
    def reference_models(self) -> list[ModelSource]:
        return [ref.model for ref in self.references.values() if not ref.imported]


class Manifest(Record):
    """`manifest.json`: what the sweep is, and every cell of it."""

    format_version: int = FORMAT_VERSION
    scoring_version: int = SCORING_VERSION
    """The version of the scoring under which its scores hold."""
    key_version: int = SCORING_VERSION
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
    project: str | None = None
    """The folder that holds the shared cache's private entries."""
    carries: bool | None = None
    """Whether the folder has a `carried.zip`. Formats 1 and 2 do not say."""
    sweep_file: str | None = None
    """The text of `sweep.yaml` as it was written, which a user may edit."""
    cells: tuple[CellRecord, ...]
    earlier_versions: tuple[CellRecord, ...] = ()
    """The cells as they were before their plug-ins were edited. Their trials no longer count."""
    dropped_cells: tuple[CellRecord, ...] = ()
    """Cells that were taken out of the sweep. Their trials are kept, but not read."""


class Trial(Record):
    """`trial.json`: what a trial is to do. It never changes once it is written."""

    id: str
    cell: str
    version: int = 1
    """Its cell's. It means nothing for Original and Retrain, which versions may share."""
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
    """The search trial that it repeats: on another seed, or for weights that were not kept."""
    stops_early: bool = False
    """Whether it ends after `total` units, part of the way through its cell's schedule."""
    protected: bool = False
    """Whether it runs to the end whatever it scores."""
    repeated: bool = False
    """Whether it had completed once, and its folder was lost."""
    source: Literal["cache"] | None = None
    """Where its results were copied from, if it did not run in this sweep."""
    created: float = Field(default_factory=time.time)

    @property
    def runs_method(self) -> bool:
        """Whether it trains its cell's method, unlike a reference model's trial or a task's."""
        return self.stage in ("search", "confirm")


class Attempt(Record):
    """The start of one try at a trial. A retry or a resumed trial is a new attempt."""

    halvings: int = 0
    """How often its micro-batch and scoring batch are halved, for lack of memory. One more than
    a micro-batch allows switches on gradient checkpointing."""
    pruned_at: int | None = None
    """For a second chance: the units done when the trial was pruned."""
    repeated_units: int = 0
    """How many of those it has to train again, for lack of a checkpoint."""
    time: float = Field(default_factory=time.time)


class Step(Record):
    """One unit of a trial."""

    done: int
    epoch: int | None = None
    """Of a task that follows training, where 0 is before it."""
    logged: dict[str, float] = Field(default_factory=dict)
    by_step: dict[int, dict[str, float]] = Field(default_factory=dict)
    """See `Advance.by_step`. Formats 1 to 4 have none."""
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
    made_with: str | None = None
    """On a reference model's steps: the hash of the rank's code, libraries and kind of device."""
    time: float = Field(default_factory=time.time)

    @field_validator("logged", mode="before")
    @classmethod
    def _only_finite(cls, logged: Any) -> Any:
        """Drop what JSON cannot hold. Formats 1 and 2 stored `null` in its place."""
        if not isinstance(logged, dict):
            return logged
        return {k: v for k, v in logged.items() if v is not None and math.isfinite(float(v))}

    @field_validator("by_step", mode="before")
    @classmethod
    def _only_finite_by_step(cls, by_step: Any) -> Any:
        if not isinstance(by_step, dict):
            return by_step
        return {step: cls._only_finite(logged) for step, logged in by_step.items()}

    @property
    def position(self) -> int:
        """Where it stands on a curve."""
        return self.done if self.epoch is None else self.epoch


class Outcome(Record):
    """How an attempt ended."""

    state: FinalState | Literal["paused"]
    cause: Cause | None = None
    reason: str | None = None
    traceback: str | None = None
    place: str | None = None
    """The file and line of the user's own code at which it failed, if it did there."""
    done: int | None = None
    """How many steps were stored by then. Formats 1 and 2 do not say."""
    saves_checkpoint: bool = False
    """Whether a pruned trial is asked to save a checkpoint before it ends."""
    time: float = Field(default_factory=time.time)


class IndexEntry(Record):
    """A trial and its latest outcome, kept outside its folder and rewritten with each."""

    trial: Trial
    attempt: int = 0
    outcome: Outcome | None = None


class BuiltModel(Record):
    """The checksums of a model that the sweep fine-tuned."""

    files: dict[str, str]
    """Each file's name → its checksum."""


class Checkpoint(Record):
    """A checkpoint's commit. It is written last, so the files are whole if it exists."""

    done: int
    files: str
    """Their folder, within the trial's."""
    sharding: str
    """How the optimizer's state was split. It loads only into the same."""
    weight_files: int = 1
    """How many files its weights are divided among."""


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
    pruned_at: int | None = None
    """If it has had a second chance, the units that it had done before the latest."""
    repeated_units: int = 0
    """The units that its second chances trained again."""
    weights_dropped: bool = False
    """Whether it completed, and its weights were removed since it was not expected to win."""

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
