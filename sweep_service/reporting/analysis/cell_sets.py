"""Which cells of a group are compared with each other, or drawn in one panel."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sweep_service.reporting.analysis.results import CellGroup, CellResult
from trainables.store.records import CellRecord

_MAX_CELLS_PER_PANEL = 10
SWEEP_AXIS = "sweep"
"""In a report on several sweeps, the axis that says which one a cell is from."""


@dataclass(frozen=True)
class LabelledCell:
    """A cell as a member of a `CellSet`."""

    result: CellResult
    label: str
    """Its values on the axes in which the set's members differ, such as `soap`."""
    color_index: int
    """The label's number within the group, so that it has one colour in every panel."""


@dataclass(frozen=True)
class CellSet:
    """Cells that agree on some of the sweep's axes, and are shown side by side.

    A sweep over the methods `npo` and `rmu` and the optimizers `adamw` and `soap` has a set titled
    `npo` and one titled `rmu`. Each has two members, labelled `adamw` and `soap`.
    """

    title: str
    members: list[LabelledCell]

    @property
    def results(self) -> list[CellResult]:
        return [member.result for member in self.members]

    def title_with(self, detail: str) -> str:
        return ": ".join(filter(None, (self.title, detail)))


def optimizer_sets(group: CellGroup) -> list[CellSet]:
    """Sets whose cells differ only in the optimizer; one set of all, if no optimizer differs.

    Which sweep a cell is from never sets it apart.
    """
    axes = varying_axes(group.cells)
    of_optimizer = [key for key in axes if key.partition(".")[0] == "optimizer"]
    return _split(group, [*of_optimizer, SWEEP_AXIS] if of_optimizer else axes)


def comparison_sets(group: CellGroup) -> Iterator[CellSet]:
    """`optimizer_sets`, split so that only cells with one benchmark and objective compare."""
    return _by_criterion(optimizer_sets(group))


def sets_along(group: CellGroup, axes: Sequence[str]) -> Iterator[CellSet]:
    """The sets whose cells can be compared, and differ only in `axes`."""
    return _by_criterion(_split(group, axes))


def _by_criterion(cell_sets: Sequence[CellSet]) -> Iterator[CellSet]:
    for cell_set in cell_sets:
        by_criterion = defaultdict(list)
        for member in cell_set.members:
            by_criterion[member.result.cell.criterion].append(member)
        yield from (CellSet(cell_set.title, members) for members in by_criterion.values())


def criterion_sets(group: CellGroup, groups: Sequence[CellGroup] = ()) -> list[CellSet]:
    """The largest sets whose cells can be compared: those with one benchmark and objective.

    A set's title holds the values that its cells share, and other cells of `groups` do not.
    """
    by_criterion = defaultdict(list)
    for index, result in enumerate(group.cells):
        by_criterion[result.cell.criterion].append(LabelledCell(result, result.cell.title, index))
    axes = varying_axes([result for each in groups or [group] for result in each.cells])
    sets = []
    for members in by_criterion.values():
        within = varying_axes([member.result for member in members])
        title = _title_on(members[0].result.cell, [key for key in axes if key not in within])
        sets.append(CellSet(title, members))
    return sets


def panel_sets(group: CellGroup) -> list[CellSet]:
    """`optimizer_sets`, split so that each has few enough lines for one panel."""

    def value_count(axis: str) -> int:
        return len({result.cell.axes.get(axis) for result in group.cells})

    cell_sets = optimizer_sets(group)
    if len(cell_sets) == 1 and len(group.cells) > _MAX_CELLS_PER_PANEL:
        cell_sets = _split(group, [max(varying_axes(group.cells), key=value_count)])
    return [
        CellSet(cell_set.title, cell_set.members[start : start + _MAX_CELLS_PER_PANEL])
        for cell_set in cell_sets
        for start in range(0, len(cell_set.members), _MAX_CELLS_PER_PANEL)
    ]


def varying_axes(cells: Sequence[CellResult]) -> list[str]:
    """The axes in which the cells differ."""
    keys = dict.fromkeys(key for result in cells for key in result.cell.axes)
    return [key for key in keys if len({result.cell.axes.get(key) for result in cells}) > 1]


def _split(group: CellGroup, label_axes: Sequence[str]) -> list[CellSet]:
    """Split a group into sets whose members differ only in `label_axes`."""
    title_axes = [key for key in varying_axes(group.cells) if key not in label_axes]
    by_title, colors = defaultdict(list), dict[str, int]()
    for result in group.cells:
        label = _title_on(result.cell, label_axes) or result.cell.title
        member = LabelledCell(result, label, colors.setdefault(label, len(colors)))
        by_title[_title_on(result.cell, title_axes)].append(member)
    return [CellSet(title, members) for title, members in by_title.items()]


def _title_on(cell: CellRecord, keys: Sequence[str]) -> str:
    axes = {key: value for key, value in cell.axes.items() if key in keys}
    return cell.model_copy(update={"axes": axes}).title if axes else ""
