"""Mistakes in a valid sweep file that can be seen without opening its data or models."""

import os

from search_spaces.errors import BadInput
from search_spaces.loading.cells import Sweep
from search_spaces.paths import Location
from search_spaces.schema.components import PlugIn
from search_spaces.schema.tasks.attacks import named_attacks


def check_data_exists(sweep: Sweep) -> None:
    for cell in sweep.cells:
        for key, path, location in cell.paths():
            # Path's own method raises where a folder on the way cannot be read.
            if location is Location.DATA and "://" not in path and not os.path.exists(path):  # noqa: PTH110
                raise BadInput(
                    f"{key}: {path} does not exist on this machine; correct the path, or plan "
                    "the sweep where its data is"
                )


def check_attack_names(sweep: Sweep) -> None:
    """A plug-in's attacks are known only from its code, which `sweep run` checks."""
    for settings in (cell.settings for cell in sweep.cells):
        tasks = settings.downstream.enabled
        has_plugin = any(isinstance(task, PlugIn) for task in tasks.values())
        if (name := settings.search.after_attack) is not None and not has_plugin:
            named_attacks(name, {key: task.attacks for key, task in tasks.items()})


def seed_warnings(sweep: Sweep) -> list[str]:
    """`seeds: 3` reads like a count. Anyone who means that seed can write `[3]`."""
    seed = sweep.document.get("seeds")
    if type(seed) is not int or seed < 2 or all(c.settings.seeds != (seed,) for c in sweep.cells):
        return []
    listed = ", ".join(map(str, range(seed))) if seed <= 10 else f"0, 1, …, {seed - 1}"
    return [
        f"`seeds: {seed}` means the one seed {seed}, not {seed} seeds; "
        f"write `seeds: [{listed}]` for {seed} seeds, or `seeds: [{seed}]` for that one"
    ]
