"""The tables and figures of a task of the user's own, from its stored declaration."""

import pytest
from pydantic import ValidationError

from search_spaces.schema.tasks.figures import Figure, PcaPlot, Plot
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.report import write_report
from tests.support.invented_results import cell, invented, marked, parts_of
from trainables.store.records import Outcome, TaskRecord, View

NAME = "absent.module:Probe"


def folder_with(tmp_path, fields, total=1, **declared):
    """One cell. `fields(level, done)` gives a step; a winner's level is its seed, 0 to 2."""
    record = TaskRecord(key="key", total=total, unit="part", **declared)
    settings = {"search": {"lr": 1e-4}, "downstream": [NAME]}

    def script(_, trial, done):
        level = {"original": 10, "retrain": -10}.get(trial.role, trial.seed)
        return fields(level, done) if trial.task else marked(trial, done)

    return invented(tmp_path, [cell({"method": "npo"}, settings, tasks={NAME: record})], script)


def task_parts(folder):
    parts = parts_of(folder).items()
    return {k.replace("task_absent_module_probe", "task"): v for k, v in parts if "task_" in k}


def curves(panel):
    return {line.label: (list(line.x), list(line.y)) for line in panel.lines}


def test_without_a_declaration_each_metric_is_plotted(tmp_path):
    def fields(level, done):
        return {"metrics": {"score": level, "by_k/10": 2 * level, "by_k/2": 3 * level}}

    parts = task_parts(folder_with(tmp_path, fields))
    points, curve = parts["Chart:task"].panels
    assert (points.x, points.rows) == ("score", ["npo", "Original", "Retrain"])
    assert [(list(line.x), list(line.y)) for line in points.lines] == [
        ([0, 2], [0, 0]),  # The mean of 0, 1 and 2, less and plus their standard deviation.
        ([1], [0]),
        ([10], [1]),
        ([-10], [2]),
    ]
    assert (curve.y, curves(curve)["npo"]) == ("by_k", ([2, 10], [3, 2]))
    table = parts["Table:task"]
    assert (table.rows[-1][:3], table.folded) == (["npo", "3", "1.000 ± 1.000"], False)


def test_seeds_are_averaged_at_the_same_epoch_only(tmp_path):
    def fields(level, done):
        epoch = (0, 2, 4)[done - 1] if level == 1 else done - 1
        return {"epoch": epoch, "metrics": {"loss": 100 * epoch + level}}

    parts = task_parts(folder_with(tmp_path, fields, total=3))
    assert curves(parts["Chart:task"].panels[0])["npo"] == ([0, 2], [1, 201])
    assert [row[1] for row in parts["Table:task"].rows if row[0] == "npo"] == ["0", "2"]


@pytest.mark.parametrize("has_epochs", [False, True])
def test_a_seed_that_ended_early_is_never_averaged_with_later_values(tmp_path, has_epochs):
    def fields(level, done):
        if (level, done) == (1, 2):
            return Outcome(state="diverged")
        return {"epoch": done if has_epochs else None, "metrics": {"score": 100 * done + level}}

    views = [Figure(title="Final", plots=[Plot(y="score")])]
    (panel,) = task_parts(folder_with(tmp_path, fields, 2, views=views))["Chart:task"].panels
    means = [line.x[0] for line in panel.lines if line.style == "point"]
    assert means == ([] if has_epochs else [101])


def test_declared_figures_and_views_span_all_results(tmp_path):
    def fields(level, done):
        return {"metrics": {f"grid/part{done}": level + done}}

    views = [
        Figure(
            title="First", plots=[Plot(y="grid/part1"), Plot(y="misspelt"), PcaPlot(vector="v")]
        ),
        Figure(title="Second", plots=[Plot(y="grid/part{x}")]),
        View(kind="grid", prefix="grid", title="Grid"),
    ]
    parts = task_parts(folder_with(tmp_path, fields, 2, views=views))
    assert [len(parts[f"Chart:task{end}"].panels) for end in ("", "_second")] == [1, 1]
    assert parts["Chart:task_grid"].panels[0].values == [[11, 12], [-9, -8], [2, 3]]
    assert parts["Table:task_grid"].title == f"{NAME}: Grid"
    assert parts["Table:task"].folded


@pytest.mark.slow
def test_its_text_stays_text_and_its_warnings_are_given(tmp_path):
    text = "<script>|$_"
    views = [Figure(title=text, caption=text, plots=[Plot(y=text, title=text)])]
    declared = {"views": views, "reduced": [text], "warnings": {text: f"{text} were skipped"}}
    folder = folder_with(tmp_path, lambda level, _: {"metrics": {text: level}}, **declared)
    document = write_report(folder, Results(folder))
    assert any(f"{NAME}: {text} were skipped" in note for note in document["warnings"])
    page = folder.files.read("report/report.html").decode()
    assert "&lt;script&gt;|$_" in page and text not in page
    assert text.encode() not in folder.files.read("report/report.md")


@pytest.mark.parametrize(
    "fields", [{"y": "a/{x}", "x": "b"}, {"y": "a/{line}"}, {"y": None}, {"y": "a", "marks": "b"}]
)
def test_a_plot_that_cannot_be_drawn_is_refused_where_it_is_declared(fields):
    with pytest.raises(ValidationError):
        Plot(**fields)


@pytest.mark.parametrize("has_epochs", [False, True])
def test_a_name_that_reads_as_a_plots_pattern_is_left_to_the_table(tmp_path, has_epochs):
    odd = ["recall/{x}", "{line}", "{line}/2", ""]

    def fields(level, done):
        metrics = dict.fromkeys([*odd, "score"], level)
        return {"epoch": done if has_epochs else None, "metrics": metrics}

    parts = task_parts(folder_with(tmp_path, fields))
    assert len(parts["Chart:task"].panels) == 1
    assert parts["Table:task"].header[-5:] == [*odd, "score"]
