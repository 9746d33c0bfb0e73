"""`report.figures`."""

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.sweep import Report
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.render.figures import draw_chart
from sweep_service.reporting.sections.base import GroupContext
from sweep_service.reporting.sections.declared_figures import declared_figure_parts
from tests.support.invented_results import ONE_RATE, cell, invented, points_by_label, references
from trainables.store.records import Outcome

METHODS = {
    "short 3": {"name": "hope", "levels": 3, "slowest": 8},
    "short 2": {"name": "hope", "levels": 2, "slowest": 8},
    "long 2": {"name": "hope", "levels": 2, "slowest": 32},
    "plain": {"name": "finetune"},
    "lost": {"name": "replay"},
}
SCORES = {"short 3": 0.6, "short 2": 0.5, "long 2": 0.4, "plain": 0.3, "lost": 0.9}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two groups. Everything scores 0.1 more in `b`, and the three seeds lie 0.01 apart."""

    def script(record, trial, done):
        method, topic = record.axes.values()
        if not trial.role and (method, trial.seed) == ("lost", 1):
            return Outcome(state="diverged")
        score = 0.1 if trial.role else SCORES[method] + 0.01 * (trial.seed - 1)
        score += 0.1 * (topic == "b")
        return {"metrics": {"agg": score, "mem": 1 - score}}

    cells = [
        cell(
            {"method": label, "benchmark.topic": topic},
            ONE_RATE | {"method": method},
            references=references(original=f"original-{topic}", retrain=f"retrain-{topic}"),
            total=1,
        )
        for label, method in METHODS.items()
        for topic in "ab"
    ]
    return invented(tmp_path_factory.mktemp("figures"), cells, script)


def parts(folder, **figure):
    results = Results(folder, report=Report(figures={"title": "T"} | figure))
    return list(declared_figure_parts([GroupContext(results, g, []) for g in results.groups]))


def test_bars_stand_in_groups_each_with_its_own_original(folder):
    chart, table = parts(folder, kind="bars", x="benchmark.topic")
    [panel] = chart.panels
    bars = [line for line in panel.lines if line.width]
    heights = {(bar.label, panel.ticks[round(bar.x[0])]): bar.y[0] for bar in bars}
    expected = {
        (m, t): s + 0.1 * (t == "b") for m, s in SCORES.items() for t in "ab" if m != "lost"
    }
    assert heights == pytest.approx(expected) and len(table.rows) == 8
    assert [bar.std[0] for bar in bars] == pytest.approx([0.01] * 8)
    assert sorted(bar.x[0] for bar in bars)[:4] == pytest.approx([-0.3, -0.1, 0.1, 0.3])
    originals = [line.y[0] for line in panel.lines if line.label == "Original"]
    assert originals == pytest.approx([0.1, 0.2])
    assert (
        "seed 1 diverged" in chart.note and "Reduced Hope-Attention: short 3; short 2" in chart.note
    )


def test_lines_run_along_a_setting_and_are_level_without_it(folder):
    keys = {"series": ["method.name", "method.slowest"], "panels": "benchmark.topic"}
    first, second = parts(folder, kind="lines", x="method.levels", **keys)[0].panels
    points = points_by_label(second)
    assert (first.title, second.title, second.x) == ("a", "b", "levels")
    assert points["hope, slowest=8"] == ([2, 3], pytest.approx([0.6, 0.7]))
    assert points["hope, slowest=32"] == ([2], pytest.approx([0.5]))
    assert points["finetune"] == ([], pytest.approx([0.4]))


def test_a_scatter_joins_each_series_and_shows_no_original_that_its_cells_differ_on(folder):
    [panel] = parts(folder, kind="scatter", x="mem", y="agg", marker="benchmark.topic")[0].panels
    marks = {line.label: (line.style, *line.x, *line.y) for line in panel.lines}
    assert marks["plain, a"] == pytest.approx(("point", 0.7, 0.3))
    assert marks["plain, b"] == pytest.approx(("hollow", 0.6, 0.4))
    assert sum(line.style == "link" for line in panel.lines) == 4 and "Original" not in marks


def test_two_cells_are_never_drawn_as_one(folder):
    [panel] = parts(folder, kind="scatter", x="mem", series="method.name")[0].panels
    assert len({line.label for line in panel.lines if line.style == "point"}) == 8


def test_a_metric_that_no_cell_has_is_named(folder):
    [note] = parts(folder, kind="bars", x="benchmark.topic", y="recall")
    assert "not drawn" in note and "recall" in note


@pytest.mark.slow
def test_bars_are_rendered(folder):
    assert draw_chart(parts(folder, kind="bars", x="benchmark.topic")[0])["png"][1:4] == b"PNG"


@pytest.mark.parametrize(
    ("figure", "cause"),
    [
        ("kind: lines, x: method.levls", "method.levels"),
        ("kind: lines, x: method", "is not a number"),
        ("kind: scatter, x: a, marker: method", "over two values"),
        ("kind: bars, x: method, marker: method", "only a scatter"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused_before_the_sweep(figure, cause):
    with pytest.raises(BadInput, match=cause):
        load_sweep("sleep-smoke", [f"report.figures=[{{title: T, {figure}}}]"])
