"""What every task must do. Each built-in and the manual's example are held to it."""

import json
import re
from dataclasses import replace

import pytest

from tests.support.task_cases import BUILT_IN, SMALL, prepare
from tests.support.tasks import manual_task, write_harness_tasks
from tests.support.training import language_model
from trainables.interfaces import all_finite
from trainables.store.records import TaskRecord
from trainables.task import PcaPlot, TargetModel
from trainables.tasks.results import task_results

MANUAL = "my_lab:Hints"
SECTIONS = {MANUAL: "downstream"} | BUILT_IN
REFERENCES = {"original": language_model, "retrain": language_model}
TARGET = TargetModel(language_model, language_model, lr=1e-3, seed=3, references=REFERENCES)


def without_times(results):
    return [replace(result, metrics=result.metrics | {"seconds": 0}) for result in results]


@pytest.mark.slow
@pytest.mark.parametrize("name", SECTIONS)
def test_a_task_keeps_its_promises(name, write_module, tmp_path, monkeypatch):
    write_module("my_lab", manual_task("python"))
    entry = {"name": name} | SMALL.get(name, {})
    if name == "lm_eval":
        write_harness_tasks(tmp_path, monkeypatch)
        entry["data"] = str(tmp_path)
    task, record, settings = prepare(SECTIONS[name], entry)
    assert TaskRecord.model_validate_json(record.model_dump_json()) == record
    assert prepare(SECTIONS[name], entry | {"seeds": 1, "retries": 5})[1] == record

    results = list(task_results(task, TARGET))
    assert len(results) == record.total
    for result in results:
        assert result.metrics and all_finite([result.metrics, result.examples])
        assert json.loads(json.dumps(result.examples)) == result.examples

    # Whatever it declares to draw is among its results.
    names = {"epoch", *(name for result in results for name in result.metrics)}
    for plot in (plot for figure in record.views or () for plot in figure.plots):
        if isinstance(plot, PcaPlot):
            assert all(plot.vector in result.examples[0] for result in results)
            continue
        for declared in filter(None, (plot.x, plot.y, plot.marks)):
            pattern = declared.replace("{x}", r"\d+").replace("{line}", ".+")
            assert any(re.fullmatch(pattern, name) for name in names), declared

    # A new process resumes it. So can a plug-in with the same code: no built-in has privileges.
    as_plug_in = entry | {"name": getattr(settings, "implementation", name)}
    resumed, plug_in_record, _ = prepare(SECTIONS[name], as_plug_in)
    assert plug_in_record.model_copy(update={"key": record.key}) == record
    done = len(results) // 2
    rest = task_results(resumed, TARGET, done, results[done - 1].epoch)
    assert without_times(rest) == without_times(results[done:])
