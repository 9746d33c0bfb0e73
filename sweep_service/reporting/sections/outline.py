"""The report's sections, in order."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal

from sweep_service.reporting.analysis.results import CellGroup, Results
from sweep_service.reporting.analysis.several_sweeps import NamedSweep
from sweep_service.reporting.parts.charts import Chart
from sweep_service.reporting.sections.base import CodeBlock, GroupContext, Part
from sweep_service.reporting.sections.compute import compute_parts
from sweep_service.reporting.sections.declared_figures import declared_figure_parts
from sweep_service.reporting.sections.differences import difference_parts
from sweep_service.reporting.sections.earlier_versions import earlier_version_parts
from sweep_service.reporting.sections.generations import generation_parts
from sweep_service.reporting.sections.published import published_parts
from sweep_service.reporting.sections.recovery import recovery_parts
from sweep_service.reporting.sections.reproduction import reproduction_parts
from sweep_service.reporting.sections.search import search_parts
from sweep_service.reporting.sections.sweeps import setting_parts, sweep_parts
from sweep_service.reporting.sections.tasks import task_parts
from sweep_service.reporting.sections.training import training_parts
from sweep_service.reporting.sections.winners import score_parts, winner_parts

Level = Literal["opening", "groups", "group", "sweep"]
Outline = list[tuple[str, Level, Callable[[Any], Iterable[Part | str]]]]

# Each section's title, level and function. The "group" sections are repeated for each group of
# cells, and their functions take its `GroupContext`. So are the "opening" ones, which come before
# all else, and before the warnings. The "groups" sections come once between those two kinds, and
# theirs take all the contexts. The "sweep" sections follow once, and theirs take the `Results`.
# A function yields tables, charts and code blocks, or a sentence as a note.
SECTIONS: Outline = [
    ("Winners", "opening", winner_parts),
    ("Against published figures", "groups", published_parts),
    ("Recovery", "group", recovery_parts),
    ("Figures", "groups", declared_figure_parts),
    ("Differences", "group", difference_parts),
    ("Scores", "group", score_parts),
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
    ("Winners", "opening", winner_parts),
    ("Settings", "group", setting_parts),
    ("Recovery", "group", recovery_parts),
    ("Differences", "group", difference_parts),
    ("Scores", "group", score_parts),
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
    opens: bool
    """Whether it stands before the warnings."""


def build_sections(
    results: Results | Sequence[NamedSweep],
    groups: Sequence[GroupContext],
    outline: Outline = SECTIONS,
) -> Iterator[Section]:
    """Build every section of `outline` that has something to show."""
    by_group = []
    for number, context in enumerate(groups, 1):
        suffix = f"_{number}" if len(groups) > 1 else ""
        by_group.append((context, suffix, suffix and _shared_axes(context.group)))
    inputs: dict[Level, Sequence[tuple[Any, str, str]]] = {
        "opening": by_group,
        "groups": [(groups, "", "")],
        "group": by_group,
        "sweep": [(results, "", "")],
    }
    taken_names, defined = set[tuple[type, str]](), set[tuple[str, str]]()
    for level, sources in inputs.items():
        for (source, suffix, scope), (title, own_level, build) in product(sources, outline):
            items = list(build(source)) if own_level == level else []
            note = " ".join(item for item in items if isinstance(item, str)).strip()
            parts = (item for item in items if not isinstance(item, str))
            named = [_define_once(p, defined) for p in _name_parts(parts, suffix, taken_names)]
            if named or note:
                title += suffix.replace("_", " ")
                yield Section(title, named, scope, note, level == "opening")


def _define_once(part: Part, defined: set[tuple[str, str]]) -> Part:
    """Drop the terms that the reader has met. Those under a folded part may not have been."""
    if isinstance(part, CodeBlock):
        return part
    terms = tuple(term for term in part.terms if term not in defined)
    if not part.folded:
        defined.update(terms)
    return replace(part, terms=terms)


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
