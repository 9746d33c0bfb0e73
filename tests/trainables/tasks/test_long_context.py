import json

import pytest

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import TrialSettings
from search_spaces.schema.tasks.long_context import LongContextSettings
from tests.support.training import language_model
from trainables.interfaces import all_finite
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.scoring.context_predictor import ContextPredictor
from trainables.task import TargetModel
from trainables.tasks.factory import build_task

TARGET = TargetModel(language_model, language_model)
GENERATED = {name: {"data": "generated"} for name in ("babilong", "longhealth", "qasper")}


def task(**settings):
    built = LongContextSettings(**{"rows": 2, "max_new_tokens": 2} | settings)
    return build_task(built, TrialSettings(model={"base": "tiny-random"}), None)


@pytest.mark.slow
def test_every_benchmark_is_scored_within_the_window_and_counted_beyond_it():
    built = task(lengths=[768, "2k"], filler="generated", **GENERATED)
    results = list(built.run(TARGET))
    assert len(results) == built.units == 12
    metrics = {key: value for result in results for key, value in result.metrics.items()}
    assert all_finite(metrics)
    for name in built.settings.suites:
        score = "perplexity" if name == "qasper" else "accuracy"
        assert [metrics[f"{name}/768/{key}"] for key in ("rows", "beyond_window")] == [2, 0]
        assert [metrics[f"{name}/2048/{key}"] for key in ("rows", "beyond_window")] == [0, 2]
        assert f"{name}/768/{score}" in metrics and f"{name}/2048/{score}" not in metrics
    assert list(built.resume(TARGET, 10)) == results[10:]


def test_a_reader_who_copies_the_text_is_right_only_with_the_needle(monkeypatch):
    def copies(self, questions, _):
        return [self.context_prefix.chat.decode(self.context_prefix.ids)] * len(questions)

    monkeypatch.setattr(ContextPredictor, "generate", copies)
    for needle in (True, False):
        built = task(benchmarks="mk_niah_2", lengths=1000, needle=needle)
        assert next(built.run(TARGET)).metrics["mk_niah_2/1000/accuracy"] == needle


def test_a_published_row_that_overruns_the_window_is_counted_not_cut(tmp_path):
    rows = [{"input": "x" * n, "question": "Where?", "target": "garden"} for n in (1020, 10)]
    (tmp_path / "qa1").mkdir()
    (tmp_path / "qa1/1k.json").write_text(json.dumps(rows))
    built = task(
        benchmarks="babilong", lengths="1k", babilong={"data": str(tmp_path), "tasks": "qa1"}
    )
    (result,) = built.run(TARGET)
    assert result.metrics["babilong/1024/beyond_window"] == 1
    assert [row["row"] for row in result.examples] == [1]


def test_published_rows_are_read_once_for_all_cells_and_too_few_are_a_reduction(tmp_path):
    path = tmp_path / "qa1/1k.json"
    path.parent.mkdir()
    path.write_text(json.dumps([{"input": "x", "question": "Where?", "target": "garden"}] * 3))
    arguments = {"benchmarks": "babilong", "lengths": "1k", "rows": None}
    arguments["babilong"] = {"data": str(tmp_path), "tasks": "qa1"}
    first = task(**arguments).test_data()
    path.unlink()
    assert task(**arguments).test_data() == first
    assert "babilong: 3 of 100 rows a task and length" in task(**arguments).reductions()


def test_what_cannot_run_is_refused_beforehand():
    with pytest.raises(BadInput, match="128 is too short"):
        task(lengths=128).check(locate_model("tiny-random"))
    with pytest.raises(BadInput, match="2048 is too short"):
        task(lengths=2048, max_new_tokens=2000).check(locate_model("tiny-random"))
    with pytest.raises(BadInput, match="not at 3000"):
        task(benchmarks="babilong", lengths=3000).test_data()
    with pytest.raises(BadInput, match="not on the hub"):
        task(benchmarks="longhealth").test_data()
