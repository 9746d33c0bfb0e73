"""How each built-in unlearning benchmark divides into requests."""

import json
import zlib
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

from search_spaces.errors import BadInput
from search_spaces.schema.documents import validate
from search_spaces.schema.metrics import find_definition
from search_spaces.schema.sweep import TrialSettings
from tests.support.rows import write_jsonl
from trainables.benchmarks.factory import chosen_on_validation, open_benchmark
from trainables.benchmarks.muse.generated import generated_split
from trainables.benchmarks.requests.sequence import at_once
from trainables.benchmarks.shared.resampling import resample_metrics
from trainables.interfaces import TokenScores

NO_ABILITIES = dict.fromkeys(("social_iqa", "mmlu", "arc_challenge", "wikitext"))
SETTINGS = {
    "tofu": {"generated_authors": 50, "utility_sets": "retain", "utility_rows": 12}
    | {"max_new_tokens": 0},
    "rwku": {"targets": 3, "together": True},
    "wmdp": {"domains": ["cyber", "bio"], "mmlu": {"rows": 4}},
    "topics": {"max_forget_docs": 4, "docs_per_retain_bin": 2, "holdout_docs": 2, "max_tokens": 32}
    | {"topic": ["health", "entertainment"], **NO_ABILITIES},
    "muse": {"max_tokens": 128},
    "own": {},
}


class Hashed:
    """A predictor whose scores depend on a row's text and its own seed, and on nothing else."""

    def __init__(self, seed):
        self.seed = seed

    def score(self, examples, moments=()):
        return [self._scores(row.question + row.answer) for row in examples]

    def generate(self, questions, max_new_tokens):
        return [["a", "The", "In a town"][self._hash(str(q)) % 3] for q in questions]

    def _scores(self, text):
        logprobs = -np.random.default_rng(self._hash(text)).random(5)
        return TokenScores(text, logprobs, logprobs > -0.5, np.zeros(5), np.ones(5))

    def _hash(self, text):
        return zlib.crc32(f"{self.seed}{text}".encode())


def pairs(*numbers):
    return [{"question": f"Who is {n}?", "answer": f"Person {n}"} for n in numbers]


@pytest.fixture
def build(tmp_path):
    def build(name, forget=(pairs(0, 1, 2), pairs(3, 4)), retain=pairs(7, 8), **settings):  # noqa: B008
        rows = {"data": "generated"}
        if name == "own":
            files = [write_jsonl(tmp_path / f"{n}.jsonl", each) for n, each in enumerate(forget)]
            rows = {"forget": files, "retain": write_jsonl(tmp_path / "retain.jsonl", retain)}
        benchmark = {"name": name, "requests": 2} | rows | SETTINGS[name] | settings
        document = {"model": {"base": "tiny-random"}, "benchmark": benchmark}
        return open_benchmark(validate(TrialSettings, document).benchmark)

    return build


def scores(benchmark, seed):
    episodes = range(benchmark.episode_count)
    return json.loads(json.dumps([r for e in episodes for r in benchmark.score(Hashed(seed), e)]))


def metrics_of(benchmark):
    return benchmark.aggregate(scores(benchmark, 1), scores(benchmark, 2))


@pytest.mark.parametrize("share", [None, 0.5])
@pytest.mark.parametrize("name", SETTINGS)
def test_each_has_every_metric_of_a_sequence(build, name, share):
    benchmark = build(name, validation_share=share)
    metrics, objective = metrics_of(benchmark), benchmark.objective
    wanted = {objective.metric, *benchmark.headline, "remembered/request 2/1", "utility_after/2"}
    assert wanted | {*objective.validation_metrics.values()} <= metrics.keys()
    assert chosen_on_validation(benchmark, []) == bool(share) == ("validation" in objective.metric)
    plain = metrics_of(at_once(benchmark))
    assert plain.items() <= metrics.items()
    assert all(find_definition(benchmark.definitions, key) for key in metrics.keys() - plain)
    if name == "own":
        rows = scores(benchmark, 1), scores(benchmark, 2)
        assert resample_metrics(benchmark, *rows)[objective.metric].std() > 0


@pytest.mark.parametrize("name", SETTINGS)
def test_no_request_is_retained_or_taught_to_retrain(build, name):
    benchmark = build(name)
    first, second = benchmark.episodes()
    kept = {*first.retain, *second.retain, *benchmark.reference_rows("retrain")}
    assert first.forget and second.forget and kept and not second.fresh_start
    assert not set(first.forget) & set(second.forget)
    assert not kept & {*first.forget, *second.forget}


@pytest.mark.parametrize(
    ("name", "alone", "metric"),
    [
        ("wmdp", {"domains": "bio"}, "gain"),
        ("own", {"forget": [pairs(3, 4)]}, "balance"),
        ("rwku", {"targets": 2}, "gain"),
    ],
)
def test_a_request_scores_as_it_would_alone(build, name, alone, metric):
    request = metrics_of(build(name))[f"by_request/{1 if name == 'rwku' else 2}"]
    assert request == pytest.approx(metrics_of(build(name, requests=1, **alone))[metric])


def test_tofu_gives_a_request_whole_authors_and_scores_it_on_those(build):
    benchmark = build("tofu")
    assert [len(episode.forget) for episode in benchmark.episodes()] == [3 * 6, 2 * 6]
    answers = Hashed(1).score(benchmark.episodes()[1].forget)
    expected = fmean(np.exp(answer.logprobs.mean()) for answer in answers)
    assert metrics_of(benchmark)["remembered/request 2/2"] == pytest.approx(expected)


def test_topics_go_in_their_order_and_one_is_no_other_topic_to_the_next(build):
    benchmark = build("topics")
    metrics, targets = metrics_of(benchmark), SETTINGS["topics"]["topic"]
    ratios = {key[6:]: value for key, value in metrics.items() if key.startswith("ratio/")}
    assert metrics["remembered/request 1/2"] == pytest.approx(1 / ratios[targets[0]])
    other = np.exp(fmean(np.log(v) for topic, v in ratios.items() if topic not in targets))
    expected = min(1, 1 / other) - min(1, 1 / ratios[targets[1]])
    assert metrics["by_request/2"] == pytest.approx(expected)
    alone = build("topics", topic=targets[0], requests=1).episodes()[0]
    assert set(benchmark.episodes()[0].forget) == set(alone.forget)
    assert set(benchmark.episodes()[1].retain_at(0)) == set(benchmark.episodes()[1].retain)


def test_own_rows_in_two_requests_count_for_both_and_leave_the_retain_set(build):
    benchmark = build("own", [pairs(0, 1), pairs(1, 2)], retain=pairs(2, 7), requests=None)
    asked = [[row.answer[-1] for row in episode.forget] for episode in benchmark.episodes()]
    assert asked == [["0", "1"], ["1", "2"]]
    assert [row.answer[-1] for row in benchmark.reference_rows("original")] == list("7012")
    notes = " ".join(benchmark.cautions())
    assert "request 2 repeats 1 of" in notes and "line 2 (set 2) of forget" in notes
    assert Path(benchmark.place(benchmark.episodes()[1].forget[1])).name == "1.jsonl, line 2"
    assert benchmark.test_data()["requests"] == [
        [("forget", 0), ("forget", 1)],
        [("forget", 1), ("forget", 2)],
    ]


def test_a_small_own_request_is_scored_beside_a_large_one(build):
    benchmark = build("own", [pairs(*range(10, 90)), pairs(0)], score_rows=3)
    assert list(map(len, benchmark.test_data()["requests"])) == [3, 1]


def test_muse_takes_requested_articles_out_of_the_retain_sets_and_tests_on_unshared_ones(
    build, tmp_path
):
    names = {
        "sust": "forget_1 forget_2",
        "raw": "retain1 retain2",
        "verbmem": "forget",
        "privleak": "forget holdout",
        "knowmem": "forget_qa forget_qa_icl retain_qa retain_qa_icl",
    }
    kept, shared = generated_split("sust", "forget_2")[0], generated_split("sust", "forget_1")[0]
    added = {"retain1": [kept], "retain2": [kept], "forget_2": [shared]}
    for config, splits in names.items():
        for split in splits.split():
            rows = generated_split(config, split) + added.get(split, [])
            write_jsonl(tmp_path / config / f"{split}.jsonl", rows)
    benchmark = build("muse", data=str(tmp_path))
    assert kept["text"] in "".join(row.answer for row in benchmark.episodes()[1].forget)
    assert kept["text"] not in "".join(row.answer for row in benchmark.reference_rows("retrain"))
    tested = [row.answer for row in benchmark.test_data()["folds"]]
    assert len(tested) == 14 and not {kept["text"], shared["text"]} & set(tested)
    answers = Hashed(1).score(benchmark.test_data()["folds"][7:])
    expected = fmean(np.exp(answer.logprobs.mean()) for answer in answers)
    assert metrics_of(benchmark)["remembered/request 2/2"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("tofu", {"requests": 6}, "authors of forget10, of which there are 5"),
        ("tofu", {"requests": 5, "validation_share": 0.5}, "request 1 of .* only one author"),
        ("wmdp", {"domains": "bio"}, "one of the domains"),
        ("topics", {"topic": None}, "topics to forget, of which there are 0"),
        ("muse", {"corpus": "books"}, "set benchmark.corpus=news"),
        ("own", {"forget": [pairs(0), [{"text": "A passage."}]]}, "Give the same kind"),
        ("own", {"forget": []}, "benchmark.forget"),
    ],
)
def test_requests_that_cannot_be_made_are_refused(build, name, settings, message):
    with pytest.raises(BadInput, match=message):
        build(name, **settings).test_data()
