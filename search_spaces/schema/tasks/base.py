"""The settings that every task has, a plug-in task's settings, and the sections that list tasks."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_serializer,
    model_validator,
)

from search_spaces.errors import BadSetting, did_you_mean
from search_spaces.schema.components import PlugIn
from search_spaces.schema.documents import tasks_by_name
from search_spaces.schema.metrics import Metric
from search_spaces.schema.settings import Settings
from search_spaces.schema.tasks.attacks import Attack
from search_spaces.schema.tasks.figures import Figure


class TaskSettings(Settings):
    """The keys that every task and diagnostic takes. Changing them repeats no finished run."""

    implementation: ClassVar[str]
    on_references: ClassVar[bool] = True
    """Whether it also runs on Original and Retrain."""
    reads_weights: ClassVar[bool] = True
    """Whether it loads a winner's weights. If not, a trial need not end in an ordinary model."""
    reads_benchmark: ClassVar[bool] = True
    """Whether it uses the benchmark's rows, which `sweep evaluate` must then be able to find."""
    definitions: ClassVar[tuple[Metric, ...]] = ()
    """See `trainables.task.Task.definitions`."""
    warnings: ClassVar[dict[str, str]] = {}
    """See `trainables.task.Task.warnings`."""

    seeds: PositiveInt | None = None
    """The number of a winner's seeds that it runs on. By default it runs on all."""
    cpus: PositiveInt | None = None
    """The number of cores that it gets. The default is `train.cpus_per_worker`."""
    gpus: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of one GPU that it gets. The default is what one worker of a trial has."""
    retries: NonNegativeInt | None = None
    """How often it is tried again after a failure. The default is `train.retries`."""

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of the task's class."""
        return self.model_dump(exclude={"name", *TaskSettings.model_fields})

    @property
    def may_be_left_out(self) -> bool:
        """Whether a sweep in which it cannot run goes on without it."""
        return False

    @property
    def views(self) -> tuple[Figure, ...] | None:
        """See `trainables.task.Task.views`.

        A built-in task declares its figures and warnings with its settings, which import no
        torch, so that the report also has them for run folders that store no declaration.
        """
        return None

    @property
    def attacks(self) -> tuple[Attack, ...]:
        """See `trainables.task.Task.attacks`."""
        return ()


class DiagnosticSettings(TaskSettings):
    on_references = False


class PlugInTask(TaskSettings, PlugIn):
    """A user's task: `name` is its import path, and the keys not listed here are its arguments."""

    model_config = ConfigDict(extra="allow")


class PlugInDiagnostic(PlugInTask):
    on_references = False


class TaskList(Settings):
    """A list of names, or a mapping from name to settings. `false` switches one off.

    A name with a colon is the import path of a task of your own, which may be given a `label`.
    """

    # Built-in tasks are the fields. Plug-ins are the extra keys, by label or else by import path.
    model_config = ConfigDict(extra="allow")

    @property
    def enabled(self) -> dict[str, TaskSettings]:
        return {name: task for name, task in self if isinstance(task, TaskSettings)}

    @model_validator(mode="before")
    @classmethod
    def _as_mapping(cls, section: Any) -> Any:
        if isinstance(section, cls):
            return section
        tasks: dict[str, Any] = {}
        for name, settings in tasks_by_name(section).items():
            settings = {} if settings is None or settings is True else settings
            if name not in cls.model_fields or (isinstance(settings, dict) and "name" in settings):
                name, settings = cls._plug_in_entry(str(name), settings)
            if name in tasks:
                raise ValueError(f"two tasks are called {name}; give each a `label` of its own")
            tasks[name] = settings
        tasks = cls._expand_groups(tasks)
        return {name: settings for name, settings in tasks.items() if settings is not False}

    @classmethod
    def _expand_groups(cls, tasks: dict[str, Any]) -> dict[str, Any]:
        """Replace each name that stands for several tasks by those tasks."""
        return tasks

    @classmethod
    def _plug_in_entry(cls, key: str, settings: Any) -> tuple[str, Any]:
        """The task's name in the sweep, and its settings with the import path as `name`."""
        if settings is False:  # Its name is checked by `check_switched_off`.
            return key, False
        if key == "name" and isinstance(settings, str):
            raise ValueError("write a task with a `name` as an entry of a list: [{name: ...}]")
        if ":" not in key and not (isinstance(settings, dict) and "name" in settings):
            hint = did_you_mean("name", key, cls.model_fields)
            raise BadSetting(f"{hint} (name a task of your own like my_lab:MyTask)", key, key)
        if not isinstance(settings, dict):
            raise ValueError(f"{key} takes a mapping of its arguments, or false")
        settings = {"name": key} | settings
        label = str(settings.pop("label", key))
        if label in (*cls.model_fields, "name"):
            raise ValueError(f"the label '{label}' has a meaning of its own; choose another")
        if label != settings["name"] and not re.fullmatch(r"\w[\w -]{0,59}", label):
            raise ValueError(
                f"the label '{label}' must be at most 60 letters, digits, spaces, _ and -"
            )
        return label, settings

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> dict[str, Any]:
        mapping = handler.resolve_ref_schema(handler(core)).copy()
        for task in mapping["properties"].values():
            task["anyOf"].append({"type": "boolean"})
        # A plug-in is under its import path, or under a label and with its import path as `name`.
        mapping["patternProperties"] = {":": {"type": ["object", "boolean", "null"]}}
        mapping["additionalProperties"] = {"type": ["object", "boolean"], "required": ["name"]}
        name = {"anyOf": [{"enum": list(cls.model_fields)}, {"type": "string", "pattern": ":"}]}
        listed = {"type": "array", "items": {"anyOf": [name, {"type": "object"}]}}
        return {"anyOf": [mapping, name, listed]}

    @model_serializer(mode="wrap")
    def _only_enabled(self, dump: Any) -> Any:
        return {name: task for name, task in dump(self).items() if task is not None}
