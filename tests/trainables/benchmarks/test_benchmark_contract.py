"""What every benchmark must do."""

import json

import pytest

from tests.support.plugins import Stream
from tests.support.training import language_model
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.interfaces import are_finite
from trainables.modeling.predictor import ModelPredictor
from trainables.store.hashing import digest

GENERATED = {"data": "generated", "generated_authors": 2, "utility_sets": "retain"}
BENCHMARKS = {"tofu": lambda: Tofu(**GENERATED, max_new_tokens=2, fluency=None), "stream": Stream}


@pytest.mark.parametrize("build", BENCHMARKS.values(), ids=BENCHMARKS)
def test_its_stored_scores_give_its_objective(build):
    benchmark, predictor = build(), ModelPredictor(language_model())
    assert benchmark.episode_count == len(benchmark.episodes()) > 0
    examples = [
        row for i in range(benchmark.episode_count) for row in benchmark.score(predictor, i)
    ]
    assert len({(row["split"], row["row"]) for row in examples}) == len(examples)
    stored = json.loads(json.dumps(examples, allow_nan=False))
    metrics = benchmark.aggregate(stored, stored if benchmark.needs_retrain else None)
    assert are_finite(metrics)
    assert {benchmark.objective.metric, *benchmark.headline} <= metrics.keys()


@pytest.mark.parametrize("build", BENCHMARKS.values(), ids=BENCHMARKS)
def test_its_rows_are_the_same_every_time(build):
    assert len({digest(each.test_data(), each.episodes()) for each in (build(), build())}) == 1
