"""Few-shot ARC: augmentations, self-edits, files and scores."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from tests.support.sweeps import own_trials, run_inline
from trainables.benchmarks.arc import augmentations as changes
from trainables.benchmarks.arc.adaptation import build_exercise
from trainables.benchmarks.arc.augmentations import FAMILIES, SYMMETRIES, apply
from trainables.benchmarks.arc.benchmark import Arc
from trainables.benchmarks.arc.edits import configuration_text
from trainables.benchmarks.arc.grids import grid_text, read_grid
from trainables.benchmarks.arc.puzzles import Puzzle
from trainables.methods.dreaming.seal import Seal
from trainables.self_edits import Attempt

GRID = ((1, 2, 3), (4, 5, 6))
EDIT = configuration_text(["size"], False, 1e-3, 2)
SWAP = changes.recolour((0, 2, 3, 1, 4, 5, 6, 7, 9, 8))


class Scripted:
    def __init__(self, made):
        self._made = made

    def attempts(self, tasks, pooled):
        return list(map(self._made, tasks))


def metrics_of(benchmark, *replies):
    """Each of `replies` makes an attempt from a task's outputs."""
    gold = {
        puzzle.task: puzzle.outputs for part in benchmark.test_data().values() for puzzle in part
    }
    predictor = Scripted(lambda task: [Attempt(reply(gold[task])) for reply in replies])
    return benchmark.aggregate(json.loads(json.dumps(benchmark.score(predictor, 0))), None)


def texts(grids):
    return tuple(map(grid_text, grids))


def task_of(pairs, **settings):
    return build_exercise("own", Puzzle(pairs, ((GRID, GRID[::-1]),)), Arc(**settings).settings)


def test_views_invert_exactly_and_no_augmentation_loses_a_cell():
    draws = random.Random(0)
    every = {SWAP, *SYMMETRIES, *(member for family in FAMILIES.values() for member in family)}
    for height, width in [(1, 1), (1, 7), (5, 1), (2, 2), (3, 5), (30, 29)]:
        grid = tuple(tuple(draws.choices(range(10), k=width)) for _ in range(height))
        assert {apply(view.inverse, apply(view, grid)) for view in SYMMETRIES} == {grid}
        numbered = np.arange(height * width).reshape(height, width)
        for change in every - {SWAP}:
            assert set(change(numbered).flat) == set(numbered.flat)
    assert sorted(SWAP(np.arange(10))) == list(range(10))
    assert len({apply(change, grid) for change in every}) == len(every) == 26


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (SYMMETRIES[1], "36 25 14"),
        (SYMMETRIES[4], "14 25 36"),
        (SYMMETRIES[5], "456 123"),
        (SYMMETRIES[6], "321 654"),
        (changes.reflect(1, True), "321123 654456"),
        (changes.shift(1, 2), "564 231"),
        (changes.enlarge(1, 2), "112233 445566"),
        (changes.tile(2, 1), "123 456 123 456"),
        (changes.chain(SYMMETRIES[4], changes.enlarge(1, 2)), "1144 2255 3366"),
        (SWAP, "231 456"),
    ],
)
def test_each_kind_does_what_it_says(change, expected):
    assert grid_text(apply(change, GRID)).replace(" ", "").split() == expected.split()


def test_a_training_row_keeps_its_rule_and_never_shows_its_own_answer():
    inputs = [GRID, ((7, 8, 9), (1, 1, 2)), ((0, 3, 3), (9, 4, 7))]
    pairs = tuple((grid, grid[::-1]) for grid in inputs)
    edit = task_of(pairs).task.edit(EDIT)
    assert (edit.lr, edit.epochs, edit.all_tokens) == (1e-3, 2, False)
    # Each of 3 tests has 3 sets of demonstrations, in 4 sizes, and is recoloured once.
    assert len(edit.rows) == 3 * 3 * 4 * 2
    for row in edit.rows:
        *shown, asked = map(read_grid, row.question.split("Input:")[1:])
        outputs = map(read_grid, [*row.question.split("Output:")[1:], row.answer])
        assert [grid[::-1] for grid in (*shown, asked)] == list(outputs) and asked not in shown
    rows = task_of(pairs, max_rows=5, max_characters=150).task.fixed_edit().rows
    assert len(rows) == 5 and max(len(row.question + row.answer) for row in rows) <= 150
    assert len(task_of(pairs, max_characters=120).task.learn) == 3  # Each test, with no others.


def test_no_augmentation_outgrows_arcs_grids():
    wide = ((1,) * 16,)
    rows = task_of(((wide, wide),)).task.edit(EDIT).rows
    assert {(len(g), len(g[0])) for g in (read_grid(r.answer) for r in rows)} == {(1, 16), (2, 16)}


@pytest.mark.parametrize(
    "text",
    [
        "",
        EDIT[:-1],
        f"Sure! {EDIT}",
        EDIT.replace("true", "True"),
        EDIT.replace("true", '"yes"'),
        EDIT.replace("use_size", "use_other"),
        EDIT.replace("output_tokens", "no_tokens"),
        *(EDIT.replace("0.001", lr) for lr in ("NaN", "-1", "0", "1e308", "10**-3")),
        *(EDIT.replace(": 2}", f": {epochs}}}") for epochs in ("0", "1.5", "true", "null")),
        "[" * 10_000,
    ],
    ids=lambda text: text[-24:],
)
def test_a_malformed_edit_is_none(text):
    task = task_of(((GRID, GRID),)).task
    assert task.edit(f"\n```json\n{EDIT}\n```") == task.edit(EDIT) is not None
    assert task.edit(text) is None


def test_views_are_turned_back_before_they_vote():
    arc_task = task_of(((GRID, GRID),), views=4)
    asked = [read_grid(question.split("Input:")[-1]) for question in arc_task.task.questions]
    assert asked == [apply(view, GRID) for view in SYMMETRIES[:4]]
    right = texts(apply(view, GRID[::-1]) for view in SYMMETRIES[:4])
    assert arc_task.score(["0", "1 2\n3", *right[2:]]) == 1
    assert arc_task.score(["0", "0", "no grid", right[3]]) == 0


def test_the_real_outputs_get_full_marks_and_wrong_ones_none(shared):
    benchmark = Arc(data=str(shared / "data/arc"))

    def one_cell_off(grids):
        *others, ((first, *row), *rows) = grids
        return texts([*others, (((first + 1) % 10, *row), *rows)])

    def fenced(grids):
        return tuple(f"Output:\r\n```\n{text}\n```\n1" for text in texts(grids))

    assert [len(part) for part in benchmark.test_data().values()] == [10, 1]
    assert metrics_of(benchmark, texts, fenced) == {
        "success": 1,
        "cell_accuracy": 1,
        "failed_edits": 0,
        "validation_success": 1,
    }
    wrong = metrics_of(benchmark, one_cell_off, lambda grids: texts(g[1:] for g in grids))
    assert wrong["success"] == wrong["validation_success"] == 0
    mixed = metrics_of(benchmark, texts, one_cell_off, lambda _: None, lambda _: None)
    assert (mixed["success"], mixed["failed_edits"]) == (0.25, 0.5)
    exercises = benchmark.episodes()[0].exercises
    assert [puzzle.score(texts(puzzle.outputs)) for puzzle in exercises] == [1] * 11
    assert [puzzle.score(one_cell_off(puzzle.outputs)) for puzzle in exercises] == [0] * 11
    scored = {puzzle.task.name for part in benchmark.test_data().values() for puzzle in part}
    assert scored.isdisjoint(puzzle.task.name for puzzle in exercises)


def test_what_a_method_sees_does_not_depend_on_the_test_output():
    puzzle, settings = Puzzle(((GRID, GRID),), ((GRID, GRID),)), Arc().settings
    other = replace(puzzle, tests=((GRID, ((0,),)),))
    assert build_exercise("a", puzzle, settings).task == build_exercise("a", other, settings).task


def folder_of(path, test=None):
    """A file a task, as in ARC's own repository."""
    for colour, name in enumerate(["training/a", "training/b", "evaluation/c"]):
        pair = {"input": [[colour]], "output": [[colour + 5]]}
        (file := path / f"{name}.json").parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"train": [pair], "test": [pair]}))
    if test:
        file.write_text(json.dumps({"train": [pair], "test": [test]}))
    return str(path)


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ({"input": [[1], [1, 2]], "output": [[1]]}, "c.json, at test.0.input: its rows differ"),
        ({"input": [[10]], "output": [[1]]}, "test.0.input.0.0: .* less than 10"),
        ({"input": [[1]]}, "1 test inputs need as many outputs"),
    ],
)
def test_a_bad_task_is_named(tmp_path, test, message):
    assert Arc(data=folder_of(tmp_path)).test_data()["test"][0].outputs == (((7,),),)
    with pytest.raises(BadInput, match=message):
        Arc(data=folder_of(tmp_path, test)).episodes()


def test_a_key_that_is_given_twice_is_refused(tmp_path):
    folder_of(tmp_path)
    file = tmp_path / "training/a.json"
    file.write_text(file.read_text().replace('"output"', '"output": [[9, 9]], "output"', 1))
    with pytest.raises(BadInput, match=r"a\.json, at train\.0\.output: its name is given twice"):
        Arc(data=str(tmp_path)).episodes()


def test_a_test_task_that_also_gives_rewards_is_refused(tmp_path):
    folder_of(tmp_path)
    (tmp_path / "evaluation/d.json").write_text((tmp_path / "training/a.json").read_text())
    with pytest.raises(BadInput, match="test task d is also the training task a"):
        Arc(data=str(tmp_path)).episodes()


@pytest.mark.slow
def test_in_a_sweep_a_good_edit_succeeds_and_malformed_or_overlong_ones_fail(tmp_path, monkeypatch):
    good = configuration_text([], False, 5e-3, 20)
    written = [good, good[:-1], configuration_text([], True, 1e-3, 10**9), "print(1)"]

    def generate(self, prompts, limit, seeds):
        encode = self.context.model.chat.tokenizer.encode
        return [encode(written[i % 4]) for i in range(len(prompts))]

    monkeypatch.setattr(Seal, "generate", generate)
    sweep = {
        "model": {"original": "tiny-random"},
        "benchmark": {"name": "arc", "data": folder_of(tmp_path), "max_new_tokens": 4},
        "method": {"name": "seal", "rounds": 1, "dreams": 4, "test_dreams": 4, "max_steps": 375},
        "search": {"lr": 1e-3, "pruning": "none"},
        "train": {"engine": "torch"},
    }
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    folder = run_inline(load_sweep(str(tmp_path / "sweep.yaml")), tmp_path / "out")
    (history,) = own_trials(folder).values()
    assert history.metrics["success"] == history.steps[0].logged["improved"] == 0.25
    assert history.metrics["failed_edits"] == history.steps[0].logged["failed"] == 0.75
    assert folder.trial(history.trial.id).examples()[0]["failed"] == [False, True, True, True]
