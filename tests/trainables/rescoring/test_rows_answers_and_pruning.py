"""Which stored cells the fixes to shared rows, to boxed answers and to early pruning change."""

from types import SimpleNamespace

import pytest

from search_spaces.loading.sweep_file import load_sweep
from trainables.benchmarks.factory import open_benchmark
from trainables.rescoring import boxed_answers, early_pruning, old_cautions
from trainables.runtime.preflight import Preflight


def stored(benchmark, method="sft", cautions=(), examples=()):
    settings = SimpleNamespace(
        benchmark=SimpleNamespace(name=benchmark), method=SimpleNamespace(name=method)
    )
    cell = SimpleNamespace(settings=settings, cautions=cautions)
    return SimpleNamespace(cell=cell, examples=lambda: examples)


@pytest.mark.parametrize(
    ("benchmark", "caution", "changes"),
    [
        ("own", "these also count as kept rows, so remove them from one", True),
        ("own", "there is no holdout set", False),
        ("translation", "manchu: 1 validation or test sentences are in the grammar, with", True),
        ("translation", "manchu: 1 training rows are left out", False),
    ],
)
def test_rows_that_were_in_two_sets(benchmark, caution, changes):
    assert bool(old_cautions.find_change(stored(benchmark, cautions=[caution]))) == changes


@pytest.mark.parametrize(
    ("method", "answer", "correct", "changes"),
    [
        ("sft", r"\mathbf{025}", False, True),
        ("sft", r"\text{25}", True, False),
        ("sft", "26", False, False),
        ("sft", None, False, False),
        ("grpo", "25", True, True),
    ],
)
def test_answers_that_were_marked_wrong(method, answer, correct, changes):
    rows = [{"gold": "25", "answers": [answer], "correct": [correct]}]
    assert bool(boxed_answers.find_change(stored("mathematics", method, examples=rows))) == changes


@pytest.mark.parametrize(
    ("preset", "pruning", "misjudged"),
    [
        ("sleep-smoke", "forecast", True),
        ("sleep-smoke", "asha", False),
        ("smoke", "forecast", False),
    ],
)
def test_no_rate_is_forecast_from_the_first_of_several_episodes(preset, pruning, misjudged):
    cell = load_sweep(preset, ["cells.method=[finetune]", f"search.pruning={pruning}"]).cells[0]
    assert Preflight(False).examine(cell).prunable != misjudged
    old = SimpleNamespace(cell=cell, benchmark=open_benchmark(cell.settings.benchmark))
    for state in ("pruned", "completed"):
        old.histories = [SimpleNamespace(state=state)]
        assert bool(early_pruning.find_change(old)) == (misjudged and state == "pruned")
