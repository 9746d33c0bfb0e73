"""The lines of a panel, from the runs of winners and reference models."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from sweep_service.reporting.analysis.cell_sets import CellSet, LabelledCell
from sweep_service.reporting.analysis.results import CellGroup, MeanStd, Results
from sweep_service.reporting.parts.charts import Line
from trainables.store.records import History, Role

Point = tuple[float, float]
# A run's curve, with each point under a key such as its epoch. Seeds are averaged key by key.
Points = dict[object, Point]


@dataclass(frozen=True)
class ModelRuns:
    """A cell's winner or a reference model, with one run for each seed."""

    name: str
    """Its full name, for tables."""
    label: str
    """Its short name, for a legend."""
    runs: Sequence[History]
    role: Role | None = None
    """Which reference model it is; None for a winner."""
    color_index: int | None = None
    lost: Sequence[History] = ()
    """The seeds whose training gave no model. With any, there is no mean."""

    def line(self, points: Callable[[History], Points]) -> Line | None:
        """The mean curve over seeds, through the points that all of them have."""
        curves = list(map(points, self.runs))
        keys = (key for key in curves[0] if all(key in curve for curve in curves))
        steps = [[curve[key] for curve in curves] for key in keys]
        if not steps or self.lost:
            return None
        xs = [fmean([x for x, _ in seeds]) for seeds in steps]
        ys = [MeanStd.of([y for _, y in seeds]) for seeds in steps]
        std = [y.std for y in ys if y.std is not None]
        style = self.role or "cell"
        return Line(self.label, xs, [y.mean for y in ys], std, style, self.color_index)


def mean_lines(models: Iterable[ModelRuns], points: Callable[[History], Points]) -> list[Line]:
    return [line for model in models if (line := model.line(points))]


def seed_scatter(member: LabelledCell, seeds: Sequence[Point]) -> list[Line]:
    """A faint point for each seed, and a labelled one for their mean."""
    if not seeds:
        return []
    x, y = zip(*seeds, strict=True)
    mean = Line(member.label, [fmean(x)], [fmean(y)], style="point", color_index=member.color_index)
    return [Line("", x, y, style="seed", color_index=member.color_index), mean]


def reference_lines(group: CellGroup, key: str) -> list[Line]:
    """Horizontal lines at the scores of Original and Retrain."""
    return [
        Line(role.title(), y=[metrics[key]], style=role)
        for role, metrics in group.references.items()
        if key in metrics
    ]


def scored_models(
    results: Results, group: CellGroup, cell_set: CellSet | None = None
) -> list[ModelRuns]:
    """The references that have been scored, then the winners of `cell_set` or of the group."""
    models = [
        ModelRuns(role.title(), role.title(), [results.histories[scored_by]], role)
        for role, metrics in group.references.items()
        if metrics and (scored_by := group.first_cell.references[role].scored_by)
    ]
    everyone = [LabelledCell(result, result.cell.title, 0) for result in group.cells]
    for member in cell_set.members if cell_set else everyone:
        result, color = member.result, member.color_index if cell_set else None
        if result.runs:
            title = result.cell.title
            models.append(ModelRuns(title, member.label, result.runs, None, color, result.lost))
    return models
