"""Translation and streamed contexts with every method, as their presets scaled down."""

from importlib.resources import files

import pytest
import yaml

from search_spaces.loading.sweep_file import load_sweep
from tests.support.sweeps import own_trials, run_inline

pytestmark = pytest.mark.slow

SMALL = {
    "sleep": {"encoder": "tiny-random", "steps": 1, "prompts": 1, "max_new_tokens": 2, "rank": 2},
    "hope": {"levels": 2},
    "ewc": {"fisher_rows": 2},
    "cartridges": {"tokens": 30, "conversations": 2, "max_new_tokens": 2}
    | {"min_chunk_tokens": 20, "max_chunk_tokens": 40},
    "inca": {"encoder": "tiny-random", "tags": 1, "summary_tokens": 2},
}
WORDS = "model.original=tiny-random seeds=0 train.engine=torch train.epochs=1"


def results(folder, document, words):
    """For each cell: its settings, its one trial, and Original's scores."""
    rules = [{"when": {"method": name}, "set": {"method": keys}} for name, keys in SMALL.items()]
    rules.append({"when": {"method": ["in_context", "inca"]}, "set": {"search.lr": None}})
    document["per_cell"] = [
        *document.get("per_cell", ()),
        {"when": {"model.original": "tiny-random"}, "set": {"search.lr": 1e-2}},
        *rules,
    ]
    document["search"] = {"sampler": "optuna", "trials": 1, "pruning": "none"}
    (folder / "sweep.yaml").write_text(yaml.safe_dump(document))
    sweep = load_sweep(str(folder / "sweep.yaml"), f"{WORDS} {words}".split())
    run = run_inline(sweep, folder / "run")
    trials = {history.trial.cell: history for history in own_trials(run).values()}
    assert [history.state for history in trials.values()] == ["completed"] * len(sweep.cells)
    return [(cell.settings, trials[cell.id], run) for cell in run.manifest.cells]


@pytest.mark.parametrize("name", ["classes", "long-context", "babilong", "translation"])
def test_each_baseline_with_something_to_tune_gets_as_many_trials_as_sleep(name):
    cells = load_sweep(f"sleep-{name}").cells
    tuned = [cell for cell in cells if cell.settings.method.name != "in_context"]
    assert len({(c.search_trials, c.settings.search.extensions) for c in tuned}) == 1
    ewc = (cell.settings for cell in cells if cell.settings.method.name == "ewc")
    assert all("method.strength" in settings.search.space for settings in ewc)


def preset(name):
    return yaml.safe_load(files("search_spaces").joinpath(f"presets/{name}.yaml").read_text())


def test_translation(tmp_path):
    words = """benchmark.data=generated benchmark.train_rows=4 benchmark.test_rows=2
        benchmark.validation_rows=1 benchmark.max_new_tokens=2"""
    document = preset("sleep-translation")
    del document["cells"]["method"][:2]  # Sleep with fewer stages.
    cells = results(tmp_path, document, words)
    assert len(cells) == 16
    for settings, trial, _ in cells:
        assert trial.done == 2 and {"chrf_manchu", "chrf_kalamang"} < trial.metrics.keys()
        assert ("forgetting" in trial.metrics) == (settings.benchmark.learning == "sequential")


def test_every_method_learns_from_a_streamed_context(tmp_path):
    words = """cells.benchmark.suite=[qasper] benchmark.qasper.data=generated
        benchmark.lengths=600 benchmark.rows=4"""
    document = preset("sleep-long-context")
    document["cells"]["method"][:10] = [{"name": "sleep", "levels": 3, "slowest": 4}]
    cells = results(tmp_path, document, words + " benchmark.context=closed")
    assert len(cells) == 7
    for _, trial, run in cells:
        original = run.histories()[run.manifest.cells[0].references["original"].scored_by]
        assert trial.metrics["perplexity"] != pytest.approx(original.metrics["perplexity"])


def test_the_other_suites_stream_beyond_the_window(tmp_path, shared):
    document = preset("sleep-long-context")
    document["cells"] = {"benchmark.suite": ["mk_niah_2", "babilong", "longhealth"]}
    words = f"""method=memory_levels benchmark.lengths=1200 benchmark.rows=2
        benchmark.max_new_tokens=2 benchmark.filler=generated benchmark.longhealth.data=generated
        benchmark.chunk_tokens=256 benchmark.context=closed
        benchmark.babilong.data={shared}/data/babi benchmark.babilong.tasks=qa2"""
    for _, trial, _ in results(tmp_path, document, words):
        assert trial.metrics.keys() == {"accuracy", "validation_accuracy", "by_length/1200"}


def test_inca_and_cartridges_on_real_intents(tmp_path, shared):
    words = f"""benchmark.name=clinc benchmark.data={shared}/data/clinc150 benchmark.classes=4
        benchmark.tasks=2 benchmark.train_rows=3 benchmark.test_rows=2
        benchmark.validation_rows=1"""
    for _, trial, _ in results(tmp_path, {"cells": {"method": ["inca", "cartridges"]}}, words):
        assert trial.done == 2 and "forgetting" in trial.metrics


def test_sleep_on_bankings_and_dbpedias_real_rows(tmp_path, shared):
    few = {"classes": 2, "tasks": 2, "train_rows": 1, "validation_rows": 1, "test_rows": 1}
    folders = {"banking": "banking77", "dbpedia": "dbpedia14"}
    benchmarks = [
        {"name": name, "data": f"{shared}/data/{path}"} | few for name, path in folders.items()
    ]
    for _, trial, _ in results(
        tmp_path, {"cells": {"benchmark": benchmarks, "method": ["sleep"]}}, ""
    ):
        assert trial.steps[-1].logged["consolidations"] == 2 and "forgetting" in trial.metrics
