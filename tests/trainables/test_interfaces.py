"""The examples in the public docstrings."""

import doctest
import inspect
import re
import textwrap

import pytest

from tests.support.training import language_model
from trainables import interfaces
from trainables.benchmarks import sample
from trainables.modeling.scoring.predictor import ModelPredictor

WITH_EXAMPLES = """Example Conversation Completion Continuation Document Rolling Prompt Episode
    TokenScores Predictor Sampler Objective"""


def run_example(cls, **names):
    code = "".join(re.findall(r"^(?:    .*)?\n", inspect.getdoc(cls) + "\n", re.MULTILINE))
    assert code.strip()
    exec(textwrap.dedent(code), namespace := vars(interfaces) | names)
    return namespace


@pytest.fixture(scope="module")
def predictor():
    return ModelPredictor(language_model())


@pytest.mark.parametrize("name", WITH_EXAMPLES.split())
def test_the_example_runs(name, predictor):
    texts = dict.fromkeys(("article", "book"), "Some text.")
    rows = dict.fromkeys(("secrets", "common_knowledge", "first_lesson", "second_lesson"), ())
    run_example(getattr(interfaces, name), predictor=predictor, sampler=predictor, **texts, **rows)


def test_the_benchmark_scores_a_model(predictor):
    benchmark = run_example(interfaces.Benchmark)["Capital"](city="Paris")
    (answer,) = predictor.score(benchmark.episodes()[0].learn)
    metrics = benchmark.aggregate(benchmark.score(predictor, 0), None)
    assert metrics == {benchmark.objective.metric: pytest.approx(-answer.logprobs.mean())}


def test_the_sampled_benchmarks_metrics():
    metrics = run_example(sample.SampledBenchmark)["metrics"]
    rows = [{"split": "forget", "row": 0, "nll": 3.0}, {"split": "retain", "row": 0, "nll": 1.0}]
    assert metrics(None, sample.Sample(rows), None)["gap"].tolist() == [2.0]


def test_the_samples_session():
    assert doctest.testmod(sample) == (0, 3)
