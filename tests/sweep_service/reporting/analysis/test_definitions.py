"""A metric is defined where it first appears, in folders of any age."""

from pathlib import Path

import pytest

from search_spaces.schema.metrics import Metric
from sweep_service.reporting.analysis.definitions import benchmark_definition, task_definition
from sweep_service.reporting.analysis.findings import findings
from sweep_service.reporting.analysis.results import Results
from tests.support.invented_results import ONE_RATE, cell, invented, parts_of, task_folder
from trainables.store.folder import RunFolder

FORMATS = sorted((Path(__file__).parents[3] / "formats").glob("version-*"))


@pytest.mark.parametrize("path", FORMATS, ids=lambda path: path.name)
def test_every_stored_metric_of_a_built_in_has_a_definition(path):
    results = Results(RunFolder(str(path)))
    stored = {key for run in results.histories.values() for key in run.metrics}
    assert stored
    for result in results.cells:
        assert [key for key in stored if not benchmark_definition(result.cell, key)] == []
        for run in results.tasks_of(result):
            if ":" not in getattr(result.cell.settings.tasks[run.trial.task], "name", ""):
                assert all(task_definition(result.cell, run.trial.task, k) for k in run.metrics)


def test_a_plug_ins_definitions_reach_the_findings_and_stand_once(tmp_path):
    declared = (
        Metric(name="agg", meaning="NLL of it all"),
        Metric(name="m*", meaning="What is gone", better="higher"),
    )
    record = cell({"method": "npo"}, ONE_RATE, definitions=declared, mode="min")
    folder = invented(tmp_path, [record])
    assert "Agg is NLL of it all; lower is better." in findings(Results(folder))
    terms = {
        name: part.terms for name, part in parts_of(folder).items() if getattr(part, "terms", 0)
    }
    assert terms == {
        "Table:winners": (
            ("Agg", "NLL of it all. Lower is better."),
            ("Mem", "What is gone. Higher is better."),
        )
    }


@pytest.mark.parametrize(
    ("short", "long", "own", "caution"),
    [
        (0.0, 0.0, 0.0, "No result: Original cannot do this task either"),
        (0.0, 0.0, 0.75, "Original fails these"),
        (0.5, 0.0, 0.0, "they do not show what was lost: mk_niah_2/1024/accuracy."),
        (0.5, 0.25, 0.0, ""),
    ],
)
def test_a_task_that_original_cannot_do_says_so(tmp_path, short, long, own, caution):
    def step(trial, done):
        scores = (short, long) if trial.role else (own, 0.0)
        names = ("mk_niah_2/512/accuracy", "mk_niah_2/1024/accuracy")
        return {"metrics": dict(zip(names, scores, strict=True))}

    parts = parts_of(task_folder(tmp_path, "long_context", step))
    chart = parts["Chart:long_context"]
    assert caution in chart.caution and bool(chart.caution) == bool(caution)
    assert caution in parts["Table:long_context"].note
    assert "Higher is better" in chart.terms[0][1]
