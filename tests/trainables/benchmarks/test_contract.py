"""What every benchmark must do. One that is registered is tested here without being named."""

import json
import sys
from pathlib import Path

import pytest

from search_spaces.schema.benchmarks.registry import BENCHMARKS
from search_spaces.schema.sweep import TrialSettings
from tests.support.training import language_model
from trainables.benchmarks.factory import chosen_on_validation, open_benchmark
from trainables.interfaces import all_finite
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.store.hashing import digest

FEW = {"data": "generated", "rows": 2}
FEW_CLASSES = {"classes": 4, "tasks": 2, "train_rows": 2, "validation_rows": 1, "test_rows": 1}
NAMES = [settings.model_fields["name"].default for settings in BENCHMARKS]
# What makes a benchmark quick, if its generated rows do not.
SETTINGS = {
    "tofu": {
        "generated_authors": 2,
        "utility_sets": "retain",
        "max_new_tokens": 2,
        "fluency": None,
    },
    "topics": {"max_forget_docs": 4, "docs_per_retain_bin": 2, "holdout_docs": 2, "max_tokens": 32}
    | dict.fromkeys(("social_iqa", "mmlu", "arc_challenge", "wikitext"), FEW),
    "muse": {"passages": 2, "questions": 2, "max_new_tokens": 2},
    "rwku": {"targets": 2},
    "wmdp": {"rows": 2, "mmlu": {"rows": 2}},
    "clinc": FEW_CLASSES,
    "banking": FEW_CLASSES,
    "dbpedia": FEW_CLASSES,
    "translation": {"test_rows": 2, "validation_rows": 2, "max_new_tokens": 2},
    "streamed_context": {"lengths": 600, "rows": 2, "max_new_tokens": 2},
    "squad": {"test_passages": 1, "validation_passages": 1, "max_new_tokens": 2},
    "arc": {"test_tasks": 2, "max_new_tokens": 2},
    "mathematics": {"data": None, "training": FEW, "sets": "held_out", "samples": 2}
    | {"validation_rows": 2, "max_new_tokens": 2},
}


@pytest.fixture(params=[*NAMES, "tests.support.plugins:Stream"])
def build(request, tmp_path, monkeypatch):
    # Each benchmark runs without the extras of the others.
    for name, package in {"mathematics": "math_verify", "rwku": "rouge"}.items():
        if request.param != name:
            monkeypatch.setitem(sys.modules, package, None)
    rows = {} if "stream" in request.param.lower() else {"data": "generated"}
    if request.param == "own":
        rows = {side: str(tmp_path / f"{side}.csv") for side in ("forget", "retain")}
        for side, path in rows.items():
            Path(path).write_text(f"question,answer\nWhich?,{side}\nWhat?,{side} this")
    benchmark = {"name": request.param} | rows | SETTINGS.get(request.param, {})
    settings = TrialSettings(model={"original": "tiny-random"}, benchmark=benchmark)
    return lambda: open_benchmark(settings.benchmark)


def test_its_stored_scores_give_its_objective(build):
    benchmark, predictor = build(), ModelPredictor(language_model())
    assert benchmark.episode_count == len(benchmark.episodes()) > 0
    examples = [
        row for i in range(benchmark.episode_count) for row in benchmark.score(predictor, i)
    ]
    assert len({(row["split"], row["row"]) for row in examples}) == len(examples)
    stored = json.loads(json.dumps(examples, allow_nan=False))
    relative = benchmark.needs_retrain or benchmark.needs_original
    metrics = benchmark.aggregate(stored, stored if relative else None)
    assert all_finite(metrics)
    assert {benchmark.objective.metric, *benchmark.headline} <= metrics.keys()
    counterparts = benchmark.objective.validation_metrics
    assert {*counterparts, *counterparts.values()} <= metrics.keys()


def test_its_rows_are_the_same_every_time(build):
    assert len({digest(copy.test_data(), copy.episodes()) for copy in (build(), build())}) == 1


def test_it_declares_whether_it_chooses_on_validation_rows(build):
    benchmark = build()
    has_validation_rows = benchmark.objective.metric.startswith("validation_")
    assert chosen_on_validation(benchmark, []) == has_validation_rows
    counterpart = benchmark.objective.validation_metrics.get(next(iter(benchmark.headline), ""))
    assert counterpart == (benchmark.objective.metric if has_validation_rows else None)
