"""Which cells are shown together, and the curves of their runs."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from sweep_service.reporting.charts import Line
from sweep_service.reporting.results import CellResult, Group, Spread
from trainables.store.records import CellRecord, History, Role

_MOST_LINES = 10

# The (x, y) points of one run.
Points = Callable[[History], Sequence[tuple[float, float]]]


@dataclass(frozen=True)
class Member:
    result: CellResult
    label: str
    """What tells it from the rest of its family."""
    shade: int


@dataclass(frozen=True)
class Family:
    title: str
    members: list[Member]

    def titled(self, detail: str) -> str:
        return ": ".join(filter(None, (self.title, detail)))


@dataclass(frozen=True)
class Model:
    """A winner or a reference, with one run for each seed."""

    name: str
    label: str
    runs: Sequence[History]
    role: Role | None = None
    shade: int | None = None
    lost: Sequence[History] = ()
    """The seeds whose training gave no model. With any, there is no mean."""

    def line(self, points: Points) -> Line | None:
        """The mean over seeds of each point that all of them have."""
        steps = list(zip(*map(points, self.runs), strict=False))
        if not steps or self.lost:
            return None
        xs, ys = ([Spread.of([each[axis] for each in step]) for step in steps] for axis in (0, 1))
        std = [each.std for each in ys if each.std is not None]
        x, y = ([each.mean for each in axis] for axis in (xs, ys))
        return Line(self.label, x, y, std, self.role or "cell", self.shade)


def lines_of(models: Iterable[Model], points: Points) -> list[Line]:
    return [line for model in models if (line := model.line(points))]


def scatter(member: Member, seeds: Sequence[tuple[float, float]]) -> list[Line]:
    """A point for each seed, and their mean."""
    if not seeds:
        return []
    x, y = zip(*seeds, strict=True)
    mean = Line(member.label, [fmean(x)], [fmean(y)], style="point", shade=member.shade)
    return [Line("", x, y, style="seed", shade=member.shade), mean]


def levels(group: Group, key: str) -> list[Line]:
    return [
        Line(role.title(), y=[metrics[key]], style=role)
        for role, metrics in group.references.items()
        if key in metrics
    ]


def rivals(group: Group) -> list[Family]:
    """Cells that differ in the optimizer alone; all the group's if the optimizer is no axis."""
    optimizer = [key for key in varying(group.cells) if key.partition(".")[0] == "optimizer"]
    return _split(group, optimizer or varying(group.cells))


def families(group: Group) -> list[Family]:
    """As `rivals`, but few enough for one panel."""
    found = rivals(group)
    if len(found) == 1 and len(group.cells) > _MOST_LINES:
        axes = [result.cell.axes for result in group.cells]
        found = _split(
            group, [max(varying(group.cells), key=lambda k: len({e.get(k) for e in axes}))]
        )
    return [
        Family(each.title, each.members[start : start + _MOST_LINES])
        for each in found
        for start in range(0, len(each.members), _MOST_LINES)
    ]


def in_order(names: Iterable[str]) -> list[str]:
    """Distinct names as they first came, or by their numbers if they differ in nothing else."""
    distinct = list(dict.fromkeys(names))
    if len({re.sub(r"\d+", "0", each) for each in distinct}) > 1:
        return distinct
    return sorted(distinct, key=lambda each: list(map(int, re.findall(r"\d+", each))))


def varying(cells: Sequence[CellResult]) -> list[str]:
    """The axes in which they differ."""
    axes = [result.cell.axes for result in cells]
    keys = dict.fromkeys(key for each in axes for key in each)
    return [key for key in keys if len({each.get(key) for each in axes}) > 1]


def _split(group: Group, compared: Sequence[str]) -> list[Family]:
    members, keys = defaultdict(list), varying(group.cells)
    shades: dict[str, int] = {}
    for result in group.cells:
        label = _named(result.cell, compared) or result.cell.title
        shared = _named(result.cell, [key for key in keys if key not in compared])
        members[shared].append(Member(result, label, shades.setdefault(label, len(shades))))
    return [Family(*each) for each in members.items()]


def _named(cell: CellRecord, keys: Sequence[str]) -> str:
    axes = {key: value for key, value in cell.axes.items() if key in keys}
    return cell.model_copy(update={"axes": axes}).title if axes else ""
