"""The table of how long each model trained before it reached the others' best scores."""

from collections.abc import Iterator, Sequence
from functools import partial

from search_spaces.schema.tasks.figures import Figure, Plot
from sweep_service.reporting.analysis.definitions import benchmark_definition
from sweep_service.reporting.parts.labels import metric_title
from sweep_service.reporting.parts.tables import Missing, Table, format_number
from sweep_service.reporting.parts.task_figures import step_points
from sweep_service.reporting.parts.task_runs import TaskRuns


def equal_score_tables(task: TaskRuns, figure: Figure, name: str) -> Iterator[Table]:
    """A row for each model, and a column for each model's best score on its mean curve."""
    metric = task.group.headline[0]
    definition = benchmark_definition(task.group.first_cell, metric)
    plots = [plot for plot in figure.plots if isinstance(plot, Plot) and plot.to_equal_score]
    if not (plots and definition and definition.better):
        return
    sign = 1 if definition.better == "higher" else -1
    for plot in plots:
        points = partial(step_points, x=str(plot.x), y=metric)
        lines = {model.name: line for model in task.models if (line := model.line(points))}
        curves = {model: (line.x, [sign * y for y in line.y]) for model, line in lines.items()}
        if len(curves) < 2:
            continue
        best = {model: max(scores) for model, (_, scores) in curves.items()}
        goals = sorted(best, key=best.__getitem__)
        header = ["Model", *(f"{format_number(sign * best[goal])} ({goal})" for goal in goals)]
        rows = [
            [model, *(_entry(first_reached(*curve, best[goal])) for goal in goals)]
            for model, curve in curves.items()
        ]
        note = (
            f"The {plot.x_label or plot.x} until a model's mean {metric_title(task.group, metric)} "
            "first reaches the best of the model in the heading, interpolated between scorings. "
            f"A best score is partly luck, which favours its own model. {task.note}"
        )
        yield Table(header, rows, note.strip(), f"{name}_equal_score", "Time to an equal score")


def first_reached(xs: Sequence[float], scores: Sequence[float], goal: float) -> float | None:
    """The first x at which the straight lines through the points are at or above `goal`."""
    for i, (x, score) in enumerate(zip(xs, scores, strict=True)):
        if score >= goal:
            return x - (x - xs[i - 1]) * (score - goal) / (score - scores[i - 1]) if i else x
    return None


def _entry(x: float | None) -> str:
    return Missing("not reached") if x is None else format_number(x, ".2f")
