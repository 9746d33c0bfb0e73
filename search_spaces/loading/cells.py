"""A validated sweep, and its cells."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from search_spaces.errors import BadInput
from search_spaces.paths import Location
from search_spaces.schema.comparisons import Label, label_text
from search_spaces.schema.components import PlugIn
from search_spaces.schema.documents import Document, dotted_items, validate, with_values
from search_spaces.schema.find_paths import PathArguments, is_data, map_paths
from search_spaces.schema.former_defaults import former_defaults, with_defaults
from search_spaces.schema.search import MAX_TRIALS, Range
from search_spaces.schema.settings import Settings
from search_spaces.schema.sweep import CellSettings, SweepSettings, TrialSettings
from search_spaces.schema.tasks.attacks import WORST_CASE


class Cell(Settings):
    """One combination of the values under `cells`, with its own search for a learning rate."""

    id: str
    """Names its folder and its trials."""
    axes: dict[str, Label]
    """The dotted key of each axis → the label of this cell's value on it."""
    settings: CellSettings
    plugin_paths: dict[str, dict[str, Location]] = Field(default_factory=dict)
    """The import path of a plug-in → the arguments that it declares to be paths.

    A run folder stores this, so that reading the folder needs no plug-in.
    """
    unkeyed_arguments: tuple[str, ...] = ()
    """The arguments of a plug-in benchmark that the scoring key leaves out.

    They are `movable_arguments` as the cell began. A later declaration changes no stored key.
    """
    former_defaults: tuple[str, ...] = ()
    """The dotted keys of the method's settings that its run folder began without.

    Unless the sweep file sets them, they have the value that is marked `Formerly`.
    """

    @property
    def title(self) -> str:
        return (
            cell_title(self.axes) or f"{self.settings.method.name} × {self.settings.optimizer.name}"
        )

    @property
    def planned_trials(self) -> int:
        """About how many trials it takes: the search's, and its finalists' on the other seeds."""
        search, other_seeds = self.settings.search, len(self.settings.seeds) - 1
        size = self.search_trials + search.typical_additions
        stopped_early = self.planned_contenders * (search.epoch == "best")
        return size + min(search.confirm_top, size) * other_seeds + stopped_early

    @property
    def planned_contenders(self) -> int:
        """The most finalists that `search.after_attack` chooses among; without it, 1."""
        search = self.settings.search
        size = self.search_trials + search.typical_additions
        return min(search.confirm_top, size) if search.after_attack else 1

    def planned_task_runs(self, name: str) -> int:
        """The most trained models that a task runs on. A plug-in is taken to be an attack."""
        task, chooser = self.settings.tasks[name], self.settings.search.after_attack
        is_attack = task.on_references and (task.attacks or isinstance(task, PlugIn))
        chooses = is_attack if chooser == WORST_CASE else (chooser or "").startswith(f"{name}.")
        return len(self.settings.seeds[: task.seeds]) * (self.planned_contenders if chooses else 1)

    @property
    def search_trials(self) -> int:
        """The trials that the search starts with. Optuna repeats no point, so it may run out."""
        search = self.settings.search
        if search.space and (choices := self.search_choices()):
            return min(search.trials, math.prod(map(len, choices.values())))
        return search.size

    @property
    def movable_arguments(self) -> tuple[str, ...]:
        """A plug-in benchmark's data paths, whose rows are compared by their hashes instead."""
        declared = self.plugin_paths.get(self.settings.benchmark.name, {})
        return tuple(name for name, location in declared.items() if location is Location.DATA)

    def as_new(self) -> Self:
        """The cell with the keys that it would have in a new run folder."""
        return self.model_copy(update={"unkeyed_arguments": self.movable_arguments})

    def continuing(self, stored: "Cell") -> Self:
        """The cell as the continuation of one in a run folder, whose id and keys it keeps."""
        kept = {"id": stored.id, "unkeyed_arguments": stored.unkeyed_arguments}
        paths = stored.plugin_paths | self.plugin_paths
        return self.model_copy(update=kept | {"plugin_paths": paths})

    def with_former_defaults(self, keys: Collection[str]) -> Self:
        """The cell as it runs in a folder that began before these settings of its method."""
        former = former_defaults(type(method := self.settings.method))
        kept = {key: value for key, value in former if key in keys}
        settings = self.settings.model_copy(update={"method": with_defaults(method, kept)})
        return self.model_copy(update={"settings": settings, "former_defaults": tuple(kept)})

    def paths(self) -> list[tuple[str, str, Location]]:
        """The key, text and kind of each setting that names a file or a model."""
        paths: list[tuple[str, str, Location]] = []
        map_paths(self.settings.model_dump(), lambda *p: paths.append(p), self.plugin_paths.get)
        return paths

    def data_paths(self) -> list[Path]:
        """Its files and folders of data that exist on this machine."""
        paths = (Path(text) for _, text, location in self.paths() if location is Location.DATA)
        return [path for path in dict.fromkeys(paths) if path.exists()]

    def may_change(self, key: str) -> bool:
        """Whether the setting with this dotted key may differ when the sweep is resumed."""
        name, _, rest = key.partition(".")
        section = getattr(self.settings, name)
        if name in self.settings.may_change_on_resume:
            return True
        if isinstance(section, PlugIn):
            return name == "benchmark" and rest.partition(".")[0] in self.movable_arguments
        return rest.partition(".")[0] in section.may_change_on_resume or is_data(key)

    def search_choices(self) -> dict[str, Sequence[Any]] | None:
        """What Optuna can draw for `lr` and each key of `space`; None if that is unbounded."""
        search = self.settings.search
        if not (rates := search.drawable_rates()):
            return None
        choices: dict[str, Sequence[Any]] = {"lr": rates}
        for key, values in search.space.items():
            if not isinstance(values, Range):
                choices[key] = tuple(dict.fromkeys(values))
            elif values.high - values.low < MAX_TRIALS and self.is_integer_setting(key, values):
                choices[key] = range(math.ceil(values.low), math.floor(values.high) + 1)
            else:
                return None
        return choices

    def is_integer_setting(self, key: str, values: Range) -> bool:
        """Whether a setting is an integer: by its value or, as that may be unset, by its schema."""
        if type(dict(dotted_items(self.trial_settings({}).model_dump())).get(key)) is int:
            return True
        if not (values.low.is_integer() and values.high.is_integer()):
            return False
        try:
            self.trial_settings({key: values.low + 0.5})
        except BadInput:
            return True
        return False

    def trial_settings(self, sampled: dict[str, Any]) -> TrialSettings:
        """The cell's settings, with one draw from `search.space` applied."""
        document = self.settings.model_dump(include=set(TrialSettings.model_fields))
        return validate(TrialSettings, with_values(document, sampled))


@dataclass(frozen=True)
class Sweep:
    """A validated sweep file."""

    settings: SweepSettings
    cells: tuple[Cell, ...]
    document: Document
    """The file with the command line's overrides applied."""

    @property
    def max_concurrent(self) -> int | None:
        return self.cells[0].settings.search.max_concurrent

    @property
    def plugins(self) -> list[PlugIn]:
        """One of each name."""
        return list({p.name: p for cell in self.cells for p in cell.settings.plugins}.values())


def declared_paths(cells: Iterable[Cell]) -> PathArguments:
    """What the plug-ins of these cells were found to declare."""
    return {name: paths for cell in cells for name, paths in cell.plugin_paths.items()}.get


def cell_title(axes: dict[str, Label]) -> str:
    return " × ".join(label_text(key, value) for key, value in axes.items())
