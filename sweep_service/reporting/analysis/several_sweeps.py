"""The cells of several sweeps, grouped as if one sweep had run them all."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from search_spaces.errors import BadInput
from search_spaces.schema.documents import dotted_items
from search_spaces.schema.find_paths import portable_key_fields
from search_spaces.schema.sweep import Report
from sweep_service.reporting.analysis.cell_sets import SWEEP_AXIS, varying_axes
from sweep_service.reporting.analysis.results import CellGroup, CellResult, Results
from trainables.store.folder import RunFolder
from trainables.store.records import METHOD_DATA_PREFIX, CellRecord
from trainables.store.redaction.urls import scrub_text

# Two sweeps' scores of one reference model differ by rounding, and by more if each fine-tuned its
# own. A gap, absolute or relative, is warned of above the first of these, and refused above the
# second.
_VISIBLE_GAP, _LARGEST_GAP = 5e-4, 1e-2


@dataclass(frozen=True, eq=False)
class NamedSweep:
    name: str
    """Unique among the sweeps that are compared."""
    results: Results


@dataclass(frozen=True)
class JointGroup:
    """The cells of all sweeps that were scored alike. Each has its sweep's name as an axis."""

    group: CellGroup
    origins: dict[CellResult, tuple[NamedSweep, CellResult]]
    """Each of the cells → its sweep, and the cell as that sweep has it."""
    references_from: NamedSweep
    warnings: list[str]


def open_sweeps(paths: Sequence[str]) -> list[NamedSweep]:
    """A sweep goes by its name, or if another has that too, by its folder's."""
    folders = list(map(RunFolder, paths))
    urls = [scrub_text(folder.files.url) for folder in folders]
    if len(urls) < 2:
        raise BadInput("give at least two run folders; `sweep report` reports on one")
    if repeated := [url for url, count in Counter(urls).items() if count > 1]:
        raise BadInput(f"{repeated[0]} is given twice; name each run folder once")
    # Whatever a sweep allows in its own report, this one quotes no rows.
    results = [Results(folder, report=Report()) for folder in folders]
    choices = [r.manifest.name for r in results], [url.rpartition("/")[2] for url in urls], urls
    names = next(names for names in choices if len(set(names)) == len(names))
    return list(map(NamedSweep, names, results))


def joint_groups(sweeps: Sequence[NamedSweep]) -> list[JointGroup]:
    """Raise `BadInput` for a sweep that has no cell which was scored as another sweep's was."""
    by_scoring = defaultdict(list)
    for sweep in sweeps:
        for group in _groups(sweep):
            by_scoring[group.first_cell.scoring, group.first_cell.problem].append((sweep, group))
    shared = {sweep for parts in by_scoring.values() if len(parts) > 1 for sweep, _ in parts}
    if alone := [sweep for sweep in sweeps if sweep not in shared]:
        other = next(s for s in [*(s for s in sweeps if s in shared), *sweeps] if s != alone[0])
        causes = (
            list(_scoring_differences(alone[0], ours.first_cell, other, theirs.first_cell))
            for ours in _groups(alone[0])
            for theirs in _groups(other)
        )
        nearest = min(causes, key=len)
        raise _refusal(alone[0], other, "; ".join(nearest) or "their precision differs")
    return list(map(_join, by_scoring.values()))


def _groups(sweep: NamedSweep) -> Iterator[CellGroup]:
    """Cells that forget different topics share Original's scores, but not what theirs mean."""
    for group in sweep.results.groups:
        by_problem = defaultdict(list)
        for result in group.cells:
            by_problem[result.cell.problem].append(result)
        yield from (CellGroup(cells, group.references) for cells in by_problem.values())


def _refusal(first: NamedSweep, second: NamedSweep, cause: str) -> BadInput:
    return BadInput(
        f"{first.name} and {second.name} were scored differently ({cause}), so their scores do "
        "not compare; leave one out, or run its cells in the other's sweep"
    )


def _scoring_differences(
    first: NamedSweep, ours: CellRecord, second: NamedSweep, theirs: CellRecord
) -> Iterator[str]:
    """Causes by name only, since a setting's value may be private."""
    versions = [sweep.results.manifest.key_version for sweep in (first, second)]
    if versions[0] != versions[1]:
        yield f"they began under versions {versions[0]} and {versions[1]} of the scoring"
    if ours.settings.benchmark.name != theirs.settings.benchmark.name:
        yield "the benchmark differs"
        return
    mine, other = _scoring_inputs(ours), _scoring_inputs(theirs)
    differing = [key for key in mine | other if mine.get(key) != other.get(key)]
    if len(set(versions)) > 1:  # The hash of a fine-tuned model holds the version.
        differing = [key for key in differing if key not in ("Original", "Retrain")]
    if differing:
        yield f"they differ in {', '.join(differing)}"


def _scoring_inputs(cell: CellRecord) -> dict[str, object]:
    settings = cell.settings
    benchmark = portable_key_fields(settings.benchmark, frozenset(cell.unkeyed_arguments))
    inputs = dict(dotted_items(benchmark, "benchmark."))
    inputs |= dotted_items(settings.model.template.model_dump(), "model.template.")
    inputs["the rows"] = {
        k: v for k, v in cell.data.items() if not k.startswith(METHOD_DATA_PREFIX)
    }
    inputs["the benchmark's code"] = cell.code.get(settings.benchmark.name)
    inputs["train.precision"] = cell.bf16
    return inputs | {role.title(): each.model.digest for role, each in cell.references.items()}


def _join(parts: Sequence[tuple[NamedSweep, CellGroup]]) -> JointGroup:
    source, scored = max(parts, key=lambda part: sum(map(bool, part[1].references.values())))
    origins: dict[CellResult, tuple[NamedSweep, CellResult]] = {}
    warnings = []
    for sweep, group in parts:
        varying = varying_axes(group.cells)
        origins |= {_renamed(result, sweep, varying): (sweep, result) for result in group.cells}
        for role, ours in group.references.items():
            theirs = scored.references[role]
            keys = [key for key in scored.headline if key in ours and key in theirs]
            for key in keys:
                gap = f"{role.title()}'s {key} is {ours[key]:.4g} and {theirs[key]:.4g}"
                if not _within(ours[key], theirs[key], _LARGEST_GAP):
                    raise _refusal(sweep, source, f"each has its own {role.title()}: {gap}")
                if not _within(ours[key], theirs[key], _VISIBLE_GAP):
                    warnings.append(
                        f"In {sweep.name} and {source.name}, {gap}. The tables show the second; a "
                        "lead of that size may come from the reference models."
                    )
    return JointGroup(CellGroup(list(origins), scored.references), origins, source, warnings)


def _within(first: float, second: float, gap: float) -> bool:
    return math.isclose(first, second, rel_tol=gap, abs_tol=gap)


def _renamed(result: CellResult, sweep: NamedSweep, varying: Sequence[str]) -> CellResult:
    """Every cell gets the axes that any sweep has, and keeps those that tell it from its own."""
    cell, renamed = result.cell, copy.copy(result)
    axes = {SWEEP_AXIS: sweep.name, "method": cell.settings.method.name}
    axes["optimizer"] = cell.settings.optimizer.name
    kept = {key: label for key, label in cell.axes.items() if key in varying or key in axes}
    renamed.cell = cell.model_copy(update={"axes": axes | kept})
    return renamed
