"""The report's sections, in order."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sweep_service.reporting.analysis.results import CellGroup, Results
from sweep_service.reporting.analysis.several_sweeps import NamedSweep
from sweep_service.reporting.parts.charts import Chart
from sweep_service.reporting.sections.base import CodeBlock, GroupContext, Part
from sweep_service.reporting.sections.compute import compute_parts
from sweep_service.reporting.sections.differences import difference_parts
from sweep_service.reporting.sections.earlier_versions import earlier_version_parts
from sweep_service.reporting.sections.generations import generation_parts
from sweep_service.reporting.sections.published import published_parts
from sweep_service.reporting.sections.reproduction import reproduction_parts
from sweep_service.reporting.sections.search import search_parts
from sweep_service.reporting.sections.sweeps import setting_parts, sweep_parts
from sweep_service.reporting.sections.tasks import task_parts
from sweep_service.reporting.sections.training import training_parts
from sweep_service.reporting.sections.winners import winner_parts

Level = Literal["groups", "group", "sweep"]
Outline = list[tuple[str, Level, Callable[[Any], Iterable[Part | str]]]]

# Each section's title, level and function. The "group" sections are repeated for each group of
# cells, and their functions take its `GroupContext`. The "groups" sections come once before them,
# and theirs take all those contexts. The "sweep" sections follow once, and theirs take the
# `Results`. A function yields tables, charts and code blocks, or a sentence as a note.
SECTIONS: Outline = [
    ("Against published figures", "groups", published_parts),
    ("Winners", "group", winner_parts),
    ("Differences", "group", difference_parts),
    ("Search", "group", search_parts),
    ("Training", "group", training_parts),
    ("Tasks and diagnostics", "group", task_parts),
    ("Generations", "group", generation_parts),
    ("Earlier versions", "sweep", earlier_version_parts),
    ("Compute", "sweep", compute_parts),
    ("Reproduction", "sweep", reproduction_parts),
]
# Those of a report on several sweeps. At the level "sweep", a function takes the list of them.
COMPARISON_SECTIONS: Outline = [
    ("Winners", "group", winner_parts),
    ("Settings", "group", setting_parts),
    ("Differences", "group", difference_parts),
    ("Search", "group", search_parts),
    ("Training", "group", training_parts),
    ("Sweeps", "sweep", sweep_parts),
]


@dataclass(frozen=True)
class Section:
    """A section that is ready to be rendered: no part is empty, and no two share a file."""

    title: str
    parts: list[Part]
    scope: str
    """What its group's cells have in common, if the sweep has several groups."""
    note: str


def build_sections(
    results: Results | Sequence[NamedSweep],
    groups: Sequence[GroupContext],
    outline: Outline = SECTIONS,
) -> Iterator[Section]:
    """Build every section of `outline` that has something to show."""
    inputs: list[tuple[Level, Any, str, str]] = [("groups", groups, "", "")]
    for number, context in enumerate(groups, 1):
        suffix = f"_{number}" if len(groups) > 1 else ""
        inputs.append(("group", context, suffix, suffix and _shared_axes(context.group)))
    taken_names = set[tuple[type, str]]()
    for input_level, source, suffix, scope in [*inputs, ("sweep", results, "", "")]:
        for title, level, build in outline:
            items = list(build(source)) if level == input_level else []
            note = " ".join(item for item in items if isinstance(item, str)).strip()
            parts = (item for item in items if not isinstance(item, str))
            if (named := list(_name_parts(parts, suffix, taken_names))) or note:
                yield Section(title + suffix.replace("_", " "), named, scope, note)


def _name_parts(
    parts: Iterable[Part], suffix: str, taken_names: set[tuple[type, str]]
) -> Iterator[Part]:
    """Drop empty parts, and give the rest safe and unique file names: plug-ins choose some."""
    for part in parts:
        if isinstance(part, CodeBlock):
            yield part
            continue
        name = re.sub(r"[^a-z0-9]+", "_", part.name.lower())[:60] + suffix
        while (type(part), name) in taken_names:
            name += "_"
        taken_names.add((type(part), name))
        part = replace(part, name=name)
        if isinstance(part, Chart):
            yield from part.pages()
        elif part.rows:
            yield part


def _shared_axes(group: CellGroup) -> str:
    return ", ".join(
        f"{key}={value}"
        for key, value in group.first_cell.axes.items()
        if all(result.cell.axes.get(key) == value for result in group.cells)
    )
