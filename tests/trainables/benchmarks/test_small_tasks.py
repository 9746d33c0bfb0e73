"""The invented tasks on which a tiny model tells a right method from a wrong one."""

import re
from collections import Counter, defaultdict

import numpy as np
import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from trainables.benchmarks.arc.colours import colour_puzzles
from trainables.benchmarks.factory import open_benchmark
from trainables.benchmarks.mathematics.answers import last_boxed
from trainables.benchmarks.squad.implied_facts import implied_passages, teaching_rows
from trainables.modeling.loading.tiny import tiny_tokenizer


def test_a_passage_implies_its_answers_by_a_rule_and_does_not_state_them():
    passages, implied = implied_passages(200, seed=0), defaultdict(set)
    for passage in passages:
        words = re.findall(r"\w+", passage.text)
        for clue, query in zip((words[4], words[7]), passage.queries, strict=True):
            assert query.answers[0] not in words
            implied[clue] |= set(query.answers)
    assert len(implied) == len({answer for [answer] in implied.values()}) == 8
    taught = {word for row in teaching_rows() for word in (row.question + " " + row.answer).split()}
    assert not taught & {passage.title for passage in passages}


def test_original_is_taught_about_a_third_of_the_sums_and_none_by_a_shown_solution():
    benchmark = open_benchmark(
        load_sweep("math-sums", ["cells.method=[sft]"]).cells[0].settings.benchmark
    )
    right = defaultdict(list)
    for row in benchmark.reference_rows("original"):
        total = sum(map(int, re.search(r"(\d) \+ (\d)", row.question).groups()))
        right[row.answer in row.question].append(last_boxed(row.answer) == str(total))
    # A quarter is taught, and one guess in seven is right.
    assert np.mean(right[False]) == pytest.approx(1 / 4 + 3 / 4 / 7, abs=0.04)
    assert np.mean(right[True]) == pytest.approx(1 / 7, abs=0.04)


def test_each_colour_puzzle_has_one_change_of_its_own_and_a_new_test_grid():
    changes = Counter()
    for puzzle in (colour_puzzles("training") | colour_puzzles("evaluation")).values():
        pairs = (*puzzle.demonstrations, *puzzle.tests)
        before, after = np.array(pairs).swapaxes(0, 1).reshape(2, 4, 4)
        [(old, new)] = set(zip(before[before != after], after[before != after], strict=True))
        assert (before == old).any(1).all() and old not in after and len(set(pairs)) == 4
        changes[old, new] += 1
    assert len(changes) == changes.total() == 90


def test_the_tokenizer_of_words_falls_back_on_bytes():
    tokenizer, text = tiny_tokenizer("tiny-words"), "Its trade is salt. Zoë"
    ids = tokenizer.encode(text)
    assert len(ids) == 5 + len(" Zoë".encode()) and tokenizer.decode(ids) == text


@pytest.mark.parametrize(
    ("preset", "key"),
    [("dream-facts", "data"), ("arc-colours", "data"), ("math-sums", "training.data")],
)
def test_a_kind_of_invented_rows_is_refused_beside_a_file(preset, key):
    with pytest.raises(BadInput, match="needs `data: generated`"):
        load_sweep(preset, [f"benchmark.{key}=rows.json"])
