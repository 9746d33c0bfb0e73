"""The chart for a `Figure` that a task declares."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from search_spaces.schema.tasks.figures import LINE, Figure, PcaPlot, Plot, X
from sweep_service.reporting.analysis.cell_sets import CellSet
from sweep_service.reporting.parts.charts import Chart, Line, Panel, chart_from_rows, natural_order
from sweep_service.reporting.parts.labels import metric_title
from sweep_service.reporting.parts.lines import ModelRuns, Points, mean_lines, reference_lines
from sweep_service.reporting.parts.task_runs import MEANS_NOTE, TaskRuns
from sweep_service.reporting.parts.views import is_number
from trainables.store.records import History

_MAX_DEFAULT_PLOTS = 12


def default_figures(task: TaskRuns) -> list[Figure]:
    """A plot of each metric: over the epochs, over the number that ends its name, or by model."""
    plots: dict[Plot, None] = {}
    for name in task.metric_names:
        if not name or X in name or LINE in name:
            continue  # A `Plot` would take it for a pattern. The table shows it.
        stem, _, last = name.rpartition("/")
        if task.has_epochs:
            plots[Plot(y=name, x="epoch", y_label=name)] = None
        elif stem and is_number(last):
            plots[Plot(y=f"{stem}/{X}", y_label=stem)] = None
        else:
            plots[Plot(y=name)] = None
    caption = f"The first {_MAX_DEFAULT_PLOTS} plots." if len(plots) > _MAX_DEFAULT_PLOTS else ""
    shown = tuple(plots)[:_MAX_DEFAULT_PLOTS]
    return [Figure(title="Metrics", plots=shown, caption=caption)] if shown else []


def figure_chart(task: TaskRuns, figure: Figure, name: str) -> Chart:
    """A row of panels for each set of cells, and for each model if a plot has `{line}`."""
    by_model = [p for p in figure.plots if isinstance(p, Plot) and LINE in (p.y or "")]
    by_set = [plot for plot in figure.plots if plot not in by_model]
    paths = {p: _pca_paths(task, p.vector) for p in by_set if isinstance(p, PcaPlot)}

    def panel(plot: Plot | PcaPlot, cell_set: CellSet, models: list[ModelRuns]) -> Panel:
        if isinstance(plot, PcaPlot):
            first_seeds = [replace(model, runs=model.runs[:1], lost=()) for model in models]
            lines = mean_lines(first_seeds, lambda run: paths[plot].get(run.trial.id, {}))
            drawn = Panel("", "first component", "second component", lines)
        elif plot.x:
            drawn = _steps_panel(task, plot, models)
        else:
            drawn = (_numbers_panel if X in str(plot.y) else _models_panel)(task, plot, models)
        return replace(drawn, title=cell_set.title_with(plot.title))

    rows = [[panel(plot, *members) for plot in by_set] for members in task.by_set]
    rows += [[_lines_panel(task, plot, model) for plot in by_model] for model in task.models]
    caption = f"{figure.caption} {MEANS_NOTE}".strip()
    return chart_from_rows(name, figure.title, rows, caption, task.note)


def _steps_panel(task: TaskRuns, plot: Plot, models: list[ModelRuns]) -> Panel:
    """One metric against the epoch or another metric, with a point for each result."""
    metric, y_label = plot.y or task.group.headline[0], plot.y_label
    lines = _curves(plot, models, partial(step_points, x=str(plot.x), y=metric))
    if lines and not plot.y:
        lines += reference_lines(task.group, metric)
        y_label = y_label or metric_title(task.group, metric)
    return Panel("", plot.x_label or str(plot.x), y_label, lines, _has_log_axis(plot, lines))


def _numbers_panel(task: TaskRuns, plot: Plot, models: list[ModelRuns]) -> Panel:
    """Final metrics against the number in their names."""
    numbers, marks = _numbers(task.metric_names, plot.y), _numbers(task.metric_names, plot.marks)

    def points(run: History) -> Points:
        return {x: (x, run.metrics[name]) for x, name in numbers.items() if name in run.metrics}

    lines = _curves(plot, map(task.final, models), points)
    steps = [step.metrics or {} for model in models for run in model.runs for step in run.steps]
    if marked := [x for x, name in marks.items() if any(step.get(name) for step in steps)]:
        lines.append(Line(plot.marks_label, marked, style="beyond"))
    ticks = {x: f"{x:.10g}" for x in numbers | marks if plot.log_x}
    return Panel("", plot.x_label, plot.y_label, lines, _has_log_axis(plot, lines), ticks)


def _models_panel(task: TaskRuns, plot: Plot, models: list[ModelRuns]) -> Panel:
    """One final metric, with a row for each model."""
    metric, lines = str(plot.y), []
    for row, model in enumerate(map(task.final, models)):
        for mean in _curves(plot, [model], partial(step_points, x=metric, y=metric)):
            lines += [
                Line("", [mean.y[0] - std, mean.y[0] + std], [row, row], style="whisker")
                for std in mean.std
            ]
            lines.append(Line("", mean.y, [row], (), model.role or "point", model.color_index))
    x_label = plot.y_label or metric
    return Panel("", x_label, "", lines, rows=[model.label for model in models])


def _lines_panel(task: TaskRuns, plot: Plot, model: ModelRuns) -> Panel:
    """One model, with a curve for each text that `{line}` stands for."""
    metrics = _matches(task.metric_names, str(plot.y), LINE)
    lines = [
        replace(line, label=label, color_index=index)
        for index, label in enumerate(natural_order(metrics))
        for line in _curves(plot, [model], partial(step_points, x=str(plot.x), y=metrics[label]))
    ]
    title = ": ".join(filter(None, (model.name, plot.title)))
    x_label = plot.x_label or str(plot.x)
    return Panel(title, x_label, plot.y_label, lines, _has_log_axis(plot, lines))


def _pca_paths(task: TaskRuns, key: str) -> dict[str, Points]:
    """The id of each model's first run → its vectors, on the first two components of them all."""
    vectors = {}
    for run in (model.runs[0] for model in task.models):
        stored = task.results.folder.trial(run.trial.id)
        rows = [row for step in run.steps if step.examples for row in stored.examples(step)]
        if values := [row[key] for row in rows if key in row]:
            vectors[run.trial.id] = values
    shapes = {np.shape(vector) for path in vectors.values() for vector in path}
    if [len(shape) for shape in shapes] != [1]:
        return {}
    points = np.concatenate(list(vectors.values()))
    axes = np.linalg.svd(points - points.mean(0), full_matrices=False).Vh[:2]
    # A component's sign is arbitrary, and would differ between builds of LAPACK.
    axes *= np.where((points @ axes.T).sum(0) < 0, -1, 1)[:, None]
    paths = vectors.items() if len(axes) == 2 else ()
    return {name: dict(enumerate(map(tuple, path @ axes.T))) for name, path in paths}


def _curves(
    plot: Plot, models: Iterable[ModelRuns], points: Callable[[History], Points]
) -> list[Line]:
    lines = mean_lines(models, points)
    return lines if plot.band else [replace(line, std=()) for line in lines]


def step_points(run: History, x: str, y: str) -> Points:
    steps = {s.position: {"epoch": s.epoch or 0} | (s.metrics or {}) for s in run.steps}
    return {key: (step[x], step[y]) for key, step in steps.items() if x in step and y in step}


def _matches(names: list[str], pattern: str, placeholder: str) -> dict[str, str]:
    """The text that stands for `placeholder` → the name, for each name that fits `pattern`."""
    before, _, after = pattern.partition(placeholder)
    fitting = (name for name in names if name.startswith(before) and name.endswith(after))
    return {name.removeprefix(before).removesuffix(after): name for name in fitting}


def _numbers(names: list[str], pattern: str | None) -> dict[float, str]:
    matches = _matches(names, pattern, X) if pattern else {}
    return dict(sorted((float(text), name) for text, name in matches.items() if is_number(text)))


def _has_log_axis(plot: Plot, lines: list[Line]) -> bool:
    return plot.log_x and all(x > 0 for line in lines for x in line.x)
