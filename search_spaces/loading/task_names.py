"""Refusing a `false` that switches no task off, such as one under a misspelt label.

A single cell cannot tell, since `false` takes the place of the settings that made it a task.
"""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from search_spaces.errors import BadSetting, did_you_mean
from search_spaces.schema.documents import (
    Document,
    as_list,
    dotted_items,
    tasks_by_name,
    validate,
    with_values,
)
from search_spaces.schema.sweep import SweepSettings
from search_spaces.schema.tasks.registry import Diagnostics, Downstream


def check_switched_off(before: Document, after: Document, is_stored: bool) -> None:
    """Each name that is `false` `after` the overrides must be a task somewhere in the sweep.

    A stored sweep was checked when it began, and may have lost the settings of such tasks.
    """
    for section, tasks in (("downstream", Downstream), ("diagnostics", Diagnostics)):
        earlier, entries = list(_entries(before, section)), list(_entries(after, section))
        known = {name for _, name, settings in earlier + entries if settings is not False}
        known |= {name for _, name, _ in earlier if is_stored}
        # A copy of a stored sweep has them in the section itself, where no rule is misled.
        listed = map(str, tasks_by_name(before.get(section)))
        known |= {n for n in listed if not get_close_matches(n, tasks.model_fields, cutoff=0.8)}
        known |= tasks.model_fields.keys()
        for place, name, _ in entries:
            if name not in known:
                message = f"{place}{section}: {did_you_mean('name', name, known)}"
                raise BadSetting(message, f"{place}{section}.{name}")


def _entries(document: Document, section: str) -> Iterator[tuple[str, str, Any]]:
    """The place, name and settings of each task in the section, the rules and the axes."""
    grid = validate(SweepSettings, {k: document[k] for k in ("cells", "per_cell") if k in document})
    parts = [("", document)]
    parts += [("per_cell.set.", with_values({}, rule.set)) for rule in grid.per_cell]
    for key, values in dotted_items(grid.cells):
        parts += [("cells.", with_values({}, {key: value})) for value in as_list(values)]
    for place, part in parts:
        try:
            tasks = tasks_by_name(part.get(section))
        except BadSetting as error:
            raise BadSetting(f"{section}: {error}", f"{place}{section}", error.value) from None
        for name, settings in tasks.items():
            yield place, str(name), settings
