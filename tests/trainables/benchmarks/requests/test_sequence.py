"""Requests on a plug-in whose scores are scripted, so that each metric can be worked out."""

from collections import Counter
from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest

from search_spaces.errors import BadInput
from trainables.benchmarks.requests.sequence import at_once, in_turn, score_unchanged
from trainables.benchmarks.sample import SampledBenchmark
from trainables.benchmarks.shared.resampling import resample_metrics
from trainables.data.sampling import paired_rows
from trainables.interfaces import Benchmark, Episode, Example, Objective, Requests

ROWS = tuple(Example(f"Who is {i}?", "Someone") for i in range(4))
KEPT = (Example("Where?", "Here"),)
PARTS = ([0, 1], [2], [3])
# After each request: what is known of each forget row, and of the retain row.
HISTORY = ([0.1, 0.3, 0.9, 0.9, 0.8], [0.1, 0.1, 0.4, 0.9, 0.7], [0.7, 0.9, 0.2, 0.2, 0.5])
RETRAIN = [0.5, 0.5, 0.5, 0.5, 1.0]


class Scripted(Benchmark):
    """Its predictor is the list of scores itself."""

    objective, needs_retrain = Objective("distance", "min"), True

    def __init__(self, episode=None, **changes):
        self.episode = episode or Episode(forget=ROWS, retain=KEPT)
        forget = [[ROWS[i] for i in part] for part in PARTS]
        tests = [[("forget", i) for i in part] for part in PARTS]
        self.requests = replace(Requests(lambda: forget, lambda: tests, "known", "kept"), **changes)

    def episodes(self):
        return [self.episode]

    def score(self, predictor, episode):
        splits = ["forget"] * 4 + ["retain"]
        return [{"split": splits[i], "row": i, "p": p} for i, p in enumerate(predictor)]

    def aggregate(self, examples, retrain):
        def mean(rows, split):
            return fmean(row["p"] for row in rows if row["split"] == split)

        known = mean(examples, "forget")
        distance = {"distance": abs(known - mean(retrain, "forget"))} if retrain else {}
        return distance | {"known": known, "kept": mean(examples, "retain")}

    def test_data(self):
        return {}


def scores(benchmark, history):
    return [row for episode, known in enumerate(history) for row in benchmark.score(known, episode)]


def metrics_after(count, benchmark=None):
    benchmark = benchmark or in_turn(Scripted())
    return benchmark.aggregate(scores(benchmark, HISTORY[:count]), scores(benchmark, [RETRAIN] * 3))


def test_every_request_is_scored_after_each():
    metrics = metrics_after(3)
    table = [[metrics[f"remembered/request {n}/{k}"] for k in (1, 2, 3)] for n in (1, 2, 3)]
    assert np.allclose(table, [[0.2, 0.1, 0.8], [0.9, 0.4, 0.2], [0.9, 0.9, 0.2]])
    assert [metrics[f"utility_after/{k}"] for k in (1, 2, 3)] == [0.8, 0.7, 0.5]
    assert metrics["came_back"] == pytest.approx(0.8 - 0.1)
    assert metrics_after(2)["came_back"] == 0


def test_requests_forgotten_too_much_do_not_hide_one_that_came_back():
    benchmark, metrics = in_turn(Scripted()), metrics_after(3)
    assert metrics["distance"] == pytest.approx(0)  # On the pooled rows, all looks perfect.
    assert (benchmark.objective.metric, benchmark.objective.mode) == ("mean_distance", "min")
    assert metrics["mean_distance"] == pytest.approx(0.3)


def test_a_request_counts_only_once_it_is_made():
    metrics = metrics_after(2)
    assert [metrics["known"], metrics["after/distance/2"]] == pytest.approx([0.2, 0.3])
    assert [metrics["mean_distance"], metrics["worst_distance"]] == pytest.approx([0.25, 0.4])
    assert "by_request/3" not in metrics


def test_a_model_without_a_history_has_no_claim_about_what_came_back():
    benchmark = in_turn(Scripted())
    metrics = benchmark.aggregate(benchmark.score(HISTORY[2], 2), benchmark.score(RETRAIN, 2))
    assert metrics["mean_distance"] == pytest.approx(0.3) and "came_back" not in metrics


def test_an_unchanged_model_is_scored_once():
    benchmark, rows = in_turn(Scripted()), []
    for episode, predictor in enumerate([RETRAIN, None, None]):
        rows += score_unchanged(benchmark, predictor, episode, rows)
    assert rows == scores(benchmark, [RETRAIN] * 3)


def test_each_request_draws_retain_rows_of_its_own():
    """Independent draws of 20 from 200 cover 200·(1 − 0.9³) = 54 rows, give or take 2."""
    kept = tuple(Example(f"Where is {i}?", "Here") for i in range(200))
    episodes = in_turn(Scripted(Episode(forget=ROWS, retain=kept))).episodes()
    first_step = paired_rows(len(kept), 20, seed=0, step=0)
    drawn = {episode.retain[i] for episode in episodes for i in first_step}
    assert len(drawn) == pytest.approx(54, abs=6)
    assert all(Counter(episode.retain) == Counter(kept) for episode in episodes)


def test_episodes_go_on_or_restart():
    def episodes(**changes):
        found = in_turn(Scripted(**changes)).episodes()
        assert all(episode.retain == KEPT for episode in found)
        return [(episode.forget, episode.fresh_start) for episode in found]

    assert episodes() == [(ROWS[:2], False), (ROWS[2:3], False), (ROWS[3:], False)]
    assert episodes(restart=True) == [(ROWS[:2], False), (ROWS[:3], True), (ROWS, True)]


def test_all_else_is_the_benchmarks_own():
    benchmark = in_turn(whole := Scripted(restart=True))
    assert at_once(benchmark) is whole and benchmark.needs_retrain
    assert benchmark.reference_rows("retrain") == KEPT
    assert benchmark.reference_rows("original") == KEPT + ROWS


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"episode": Episode(forget=ROWS, retain=ROWS[3:])}, "holds 1 of request 3's rows"),
        ({"forget": lambda: [ROWS[:1], ROWS[1:2], ROWS[2:3]]}, "rows of all its requests"),
        ({"forget": lambda: [ROWS, (), ROWS]}, "request 2 has no rows"),
        ({"forget": lambda: [ROWS, ROWS]}, "gives 2 requests"),
        ({"tests": lambda: [[("forget", 0)], [("gone", 1)], [("forget", 2)]]}, "tests request 2"),
        ({"remembered": "knwon"}, "names knwon as `remembered`"),
    ],
)
def test_wrong_declarations_are_refused(changes, message):
    benchmark = in_turn(Scripted(**changes))
    with pytest.raises(BadInput, match=message):
        benchmark.episodes(), metrics_after(3, benchmark)


def test_requests_of_one_size_are_resampled_independently():
    class Sampled(SampledBenchmark, Scripted):
        objective = Objective("known")

        def metrics(self, sample, reference):
            return {"known": sample.mean("forget", "p"), "kept": sample.mean("retain", "p")}

    halves = [[("forget", 0), ("forget", 1)], [("forget", 2), ("forget", 3)]]
    benchmark = in_turn(Sampled(tests=lambda: halves))
    resampled = resample_metrics(benchmark, scores(benchmark, [[0, 1, 0, 1, 1]] * 2), None)
    # Four independent fair draws have a variance of 1/16; two that are used twice, of 1/8.
    assert resampled["mean_known"].var() == pytest.approx(1 / 16, rel=0.15)
