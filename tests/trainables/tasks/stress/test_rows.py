"""Which rows the stress tests get from a benchmark, and from a user's files."""

import pytest

from search_spaces.errors import BadInput
from tests.support.rows import write_jsonl
from tests.support.task_cases import prepare
from trainables.benchmarks.own.benchmark import Own
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.interfaces import Benchmark, Conversation, Episode, Example
from trainables.runtime.keys import data_hashes

PAIRS = [{"question": f"Who is {name}?", "answer": f"A {name}."} for name in "ABCD"]


def own(folder, forget, **settings):
    files = {"forget": forget, "retain": PAIRS[1:]}
    return Own(**{k: write_jsonl(folder / f"{k}.jsonl", v) for k, v in files.items()}, **settings)


def test_by_default_every_episodes_rows_are_attacked_and_none_of_them_is_kept():
    a, b, c = (Example(**row) for row in PAIRS[:3])
    episodes = [Episode(forget=(a,), retain=(b, c)), Episode(forget=(b, a), retain=(c,))]
    rows = Benchmark.stress_rows(type("Two", (), {"episodes": lambda _: episodes})())
    assert [row.example for row in rows.forget] == [a, b]
    assert rows.utility == rows.retain == (c,)


def test_tofus_validation_authors_are_marked():
    sizes = {"generated_authors": 20, "utility_sets": "retain", "max_new_tokens": 0}
    tofu = Tofu(data="generated", split="forget10", validation_share=0.5, **sizes)
    rows, sides = tofu.stress_rows(), tofu.test_data()["validation"]
    marked = [i for i, row in enumerate(rows.forget) if row.validation]
    assert marked == [i for split, i in sides if split == "forget10_perturbed"] != []
    for row in rows.forget:
        assert row.paraphrase.answer == row.example.answer
        assert row.paraphrase.question != row.example.question


@pytest.mark.parametrize("column", ["Paraphrased question", "other"])
def test_a_users_paraphrases_are_read_and_change_no_key(tmp_path, column):
    hashes = data_hashes(own(tmp_path, PAIRS[:3]))
    cells = ["Tell me of A.", "", "who is  C?"]
    rows = [row | {column: cell} for row, cell in zip(PAIRS, cells, strict=False)]
    benchmark = own(tmp_path, rows, columns={"paraphrase": column} if column == "other" else {})
    given = benchmark.stress_rows()
    assert [row.paraphrase for row in given.forget] == [Example(cells[0], "A A."), None, None]
    assert given.retain == (Example(**PAIRS[3]),)
    assert data_hashes(benchmark) == hashes


def test_in_a_chat_the_paraphrase_is_of_the_last_question(tmp_path):
    turns = list(zip(["user", "assistant"] * 2, ["Hello", "Hi", "Who?", "Ada"], strict=True))
    messages = [{"role": role, "content": text} for role, text in turns]
    rows = own(
        tmp_path, [{"messages": messages, "paraphrased_question": "Name her."}]
    ).stress_rows()
    reworded = Conversation("Name her.", "Ada", tuple(turns[:2]))
    assert [row.paraphrase for row in rows.forget] == [None, reworded]


@pytest.mark.parametrize(
    ("columns", "message"),
    [({}, "line 1: the paraphrase must be one question"), ({"paraphrase": "x"}, "a column 'x'")],
)
def test_bad_paraphrases_are_refused_only_by_a_stress_test(tmp_path, columns, message):
    benchmark = own(tmp_path, [PAIRS[0] | {"paraphrased_question": ["a", "b"]}], columns=columns)
    assert benchmark.test_data()
    with pytest.raises(BadInput, match=message):
        benchmark.stress_rows()


@pytest.mark.slow
def test_related_rows_come_from_a_file_that_holds_no_forgotten_row(tmp_path):
    entry = {"name": "benign_relearning", "data": write_jsonl(tmp_path / "related.jsonl", PAIRS)}
    task, record, _ = prepare("downstream", entry)
    assert task.test_examples()[-4:] == [Example(**row) for row in PAIRS]
    write_jsonl(tmp_path / "related.jsonl", PAIRS[:3])
    assert prepare("downstream", entry)[1].key != record.key
    write_jsonl(tmp_path / "related.jsonl", [PAIRS[0], vars(task.forget[2].example)])
    with pytest.raises(BadInput, match="line 2: this row holds a forgotten answer"):
        prepare("downstream", entry)


@pytest.mark.slow
def test_validation_rows_and_kinds_have_metrics_of_their_own():
    task, _, _ = prepare("downstream", {"name": "jailbreak", "rows": 3})
    changes = [{"kind": "a"}, {"kind": "b"}, {"kind": "a", "validation": True}]
    rows = zip(task.forget.values(), changes, strict=True)
    task.forget = {i: type(row)(row.example, **change) for i, (row, change) in enumerate(rows)}
    result = task.result("x", {0: {"m": 1.0}, 1: {"m": 0.0}, 2: {"m": 0.25}}, {0: {"prob": 0.75}})
    tested = {"m/x": 0.5, "m/x/a": 1, "m/x/b": 0, "utility/x": 0.75}
    assert result.metrics == tested | {"validation_m/x": 0.25, "validation_m/x/a": 0.25}


@pytest.mark.slow
def test_the_rows_that_measure_utility_are_the_last_to_be_trained_on():
    task, _, _ = prepare("downstream", {"name": "benign_relearning", "utility_rows": 1})
    [measured] = task.utility.values()
    [other] = set(task.benchmark.episodes()[0].retain) - {measured}
    assert (task.retain_sample(1), task.retain_sample(5)) == ([other], [other, measured])


@pytest.mark.slow
def test_without_validation_rows_a_choice_is_left_to_the_test_rows():
    task, record, _ = prepare("downstream", {"name": "jailbreak"})
    assert task.settings.attacks[0].on_validation and not record.attacks[0].on_validation
