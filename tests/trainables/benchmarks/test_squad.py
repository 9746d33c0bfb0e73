import csv
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from trainables.benchmarks.sample import Sample
from trainables.benchmarks.squad import grading
from trainables.benchmarks.squad.benchmark import Squad
from trainables.benchmarks.squad.grading import ServedJudge, contains
from trainables.benchmarks.squad.passages import Passage, Query, file_passages
from trainables.data import hub
from trainables.interfaces import Continuation
from trainables.self_edits import Attempt

FEW = {"test_passages": 2, "validation_passages": 1, "practice": {"passages": 1}}


class Says:
    """Answers a question with whatever `reply` makes of its gold answer."""

    def __init__(self, benchmark, reply):
        passages = [passage for split in benchmark.test_data().values() for passage in split]
        self.golds = iter([query.answers[0] for passage in passages for query in passage.queries])
        self.reply, self.asked = reply, []

    def generate(self, questions, max_new_tokens):
        self.asked += questions
        return [self.reply(next(self.golds)) for _ in questions]


def metrics(benchmark, predictor):
    return benchmark.aggregate(benchmark.score(predictor, 0), None)


@pytest.mark.parametrize(
    ("answer", "gold", "right"),
    [
        ("It was the Denver  Broncos!", "The denver broncos", True),
        ("the Shah's army", "Shah", True),
        ("about 20000 men", "20,000", True),
        ("1914–1918", "1914-1918", True),
        ("Cafe\u0301", "café", True),
        ("A.", "a", True),
        ("a party", "art", False),
        ("in 1990", "19", False),
        ("3.5 metres", "3", False),
        ("1,200", "200", False),
        ("Denver", "Denver Broncos", False),
        ("a dog", "the", False),
        ("", ".", False),
    ],
)
def test_substring_match(answer, gold, right):
    assert contains(answer, gold) is right


def test_seals_passages_score_gold_fully_and_nonsense_not_at_all(shared):
    folder = shared / "data/squad"
    practice_source = {"data": str(folder / "xquad.en.json"), "passages": 100}
    benchmark = Squad(data=str(folder / "seal_val_200.json"), practice=practice_source)
    assert benchmark.reductions() == ("graded by substring match, not by GPT-4.1",)
    right = Says(benchmark, lambda gold: f"\nIt is {gold}.")
    assert metrics(benchmark, right)["substring_accuracy"] == 1
    for reply in (lambda gold: "zzz", lambda gold: f"zzz\n{gold}"):
        assert metrics(benchmark, Says(benchmark, reply))["substring_accuracy"] == 0
    test, validation = benchmark.test_data().values()
    assert not any(passage.text in question for passage in test for question in right.asked)
    # The two files share passages, which must then be the test's alone.
    assert {p.text for p in test} & {p.text for p in file_passages(folder / "xquad.en.json")}
    practice = benchmark.episodes()[0].exercises
    assert len(practice) == 100
    sides = [
        {q.question for passage in side for q in passage.queries}
        for side in (test, validation, practice)
    ]
    assert len(set.union(*sides)) == sum(map(len, sides))


ROWS = [
    {
        "title": "Old_Town",
        "context": "Built in 1911,\nby Åke.",
        "question": "When?",
        "answer": "1911",
    },
    {
        "title": "Old_Town",
        "context": "Built in 1911,\nby Åke.",
        "question": "Who?",
        "answer": "Åke",
    },
]
QUERIES = Query("When?", ("1911",)), Query("Who?", ("Åke",))
HUB = [{**row, "answers": {"text": [row["answer"]] * 2}, "answer": None} for row in ROWS]
NESTED = {"title": "Old_Town", "context": ROWS[0]["context"]}
QAS = [{"question": row["question"], "answers": [{"text": row["answer"]}]} for row in ROWS]
NATIVE = {"data": [{"title": "Old_Town", "paragraphs": [NESTED | {"qas": QAS}]}]}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(NATIVE),
        json.dumps(NATIVE, indent=2),
        json.dumps([NESTED | {"questions": [ROWS[0] | {"answer": 1911}, ROWS[1]]}]),
        "\n".join(map(json.dumps, HUB)),
        None,
    ],
    ids=["native", "indented", "seal", "hub", "csv"],
)
def test_every_layout_gives_the_same_passage(tmp_path, content):
    path = tmp_path / ("rows.json" if content else "rows.csv")
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        if content:
            file.write(content)
        else:
            csv.writer(file).writerows([list(ROWS[0]), *(row.values() for row in ROWS)])
    assert file_passages(path) == [Passage("Old Town", ROWS[0]["context"], QUERIES)]


@pytest.mark.parametrize(
    "change", [{"title": ""}, {"title": "OLD TOWN"}, {"context": "Built in\xa01911, by A\u030ake."}]
)
def test_a_passage_that_is_typed_twice_is_one(tmp_path, change):
    (path := tmp_path / "rows.json").write_text(json.dumps([ROWS[0], ROWS[1] | change]))
    assert file_passages(path) == [Passage("Old Town", ROWS[0]["context"], QUERIES)]


def test_an_unanswerable_question_is_named(tmp_path):
    (path := tmp_path / "v2.json").write_text(json.dumps(NATIVE).replace('{"text": "1911"}', ""))
    with pytest.raises(BadInput, match=r"paragraphs\[0\], qas\[0\].*unanswerable"):
        file_passages(path)


def test_broken_json_is_refused_at_its_line(tmp_path):
    (path := tmp_path / "dev.json").write_text(
        json.dumps(NATIVE, indent=1).replace('_Town",', '",,', 1)
    )
    with pytest.raises(BadInput, match=r"not JSON.*line 4 "):
        file_passages(path)


def test_the_hub_tests_on_dev_and_practises_on_train(monkeypatch):
    def table(dataset, config, split, *_):
        hub_row = HUB[0] | {"title": split}
        return [hub_row | {"context": f"{split} {i}", "question": f"{i}?"} for i in range(3)]

    monkeypatch.setattr(hub, "hub_table", table)
    benchmark = Squad(**FEW)
    titles = {
        key: [passage.title for passage in part] for key, part in benchmark.test_data().items()
    }
    assert titles == {"test": ["validation"] * 2, "validation": ["train"]}
    assert [exercise.task.title for exercise in benchmark.episodes()[0].exercises] == ["train"]
    with pytest.raises(BadInput, match=r"practice\.passages is 100, but only 2 passages are left"):
        Squad(**FEW | {"practice": {}}).episodes()


def test_a_question_that_is_tested_gives_no_reward_under_another_passage(tmp_path):
    practice = [
        ROWS[0] | {"context": f"Text {i}.", "question": q} for i in "12" for q in ("when", i)
    ]
    for name, rows in (("test", ROWS), ("practice", practice)):
        (tmp_path / f"{name}.json").write_text(json.dumps(rows))
    practice_source = {"data": str(tmp_path / "practice.json"), "passages": 1}
    benchmark = Squad(
        **FEW | {"test_passages": 1, "practice": practice_source}, data=str(tmp_path / "test.json")
    )
    [quiz] = benchmark.episodes()[0].exercises
    assert [query.question for query in quiz.queries] in (["1"], ["2"])


def test_a_tested_passage_gives_no_reward_under_another_title(tmp_path):
    other = ROWS[0] | {"context": "Other.", "question": "Why?"}
    for name, rows in (("test", ROWS), ("practice", [ROWS[0] | {"title": None}, other])):
        (tmp_path / f"{name}.json").write_text(json.dumps(rows))
    practice_source = {"data": str(tmp_path / "practice.json"), "passages": 1}
    settings = FEW | {
        "test_passages": 1,
        "practice": practice_source,
        "data": str(tmp_path / "test.json"),
    }
    with pytest.raises(BadInput, match="only 0 passages are left"):
        Squad(**settings).episodes()


def test_the_default_order_is_seals(shared, monkeypatch):
    """SEAL's passages are in 47 runs, one for each article, once our shuffle is undone."""
    rows = [ROWS[0] | {"context": f"{i}", "question": f"{i}?"} for i in range(2067)]
    monkeypatch.setattr(hub, "hub_table", lambda *_: rows)
    places = [int(passage.text) for passage in Squad().test_data()["test"]]
    titles = [passage.title for passage in file_passages(shared / "data/squad/seal_val_200.json")]
    in_order = [title for _, title in sorted(zip(places, titles, strict=True))]
    assert len(list(groupby(in_order))) == len(set(titles)) == 47


def test_any_judge_but_the_papers_is_a_reduction():
    def labelled(judge):
        return any("GPT-4.1" in note for note in Squad(data="generated", judge=judge).reductions())

    judges = ["gpt-4.1", "openai/gpt-4.1-2025-04-14", "gpt-4.1-mini", "gpt-4.1-nano-2025-04-14"]
    assert list(map(labelled, judges)) == [False, False, True, True]


def test_each_line_of_a_dream_is_a_row_beside_the_passage():
    task = Squad(data="generated", **FEW).episodes()[0].exercises[0].task
    rows = task.edit("1. One.\n\n - Two.\r\n3.5 is three and a half.\n4.").rows
    lines = ["One.", "Two.", "3.5 is three and a half."]
    assert rows == (*(Continuation("", f"{task.title}\n{line}") for line in lines), *task.learn)


def test_attempts_are_averaged_and_intervals_draw_whole_passages():
    benchmark = Squad(data="generated", setting="continued_pretraining", **FEW)
    gold = tuple(query.answers[0] for query in benchmark.test_data()["test"][0].queries)

    class Twice:
        def attempts(self, tasks, pooled):
            assert pooled
            return [[Attempt(gold), Attempt(None)], [Attempt(("", "", ""))]][: len(tasks)]

    rows = benchmark.score(Twice(), 0)
    metrics = benchmark.aggregate(rows, None)
    assert (metrics["substring_accuracy"], metrics["failed_attempts"]) == (0.25, 0.25)
    assert set(benchmark.metrics(Sample(rows, 200), None)["substring_accuracy"]) == {0, 0.25, 0.5}


@pytest.fixture
def server(monkeypatch):
    """A judge that accepts an answer which is the gold one, after any faults that are queued."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            served.calls.append((self.path, self.headers["Authorization"], body["model"]))
            lines = body["messages"][0]["content"].split("\n")
            said = dict(line.partition(": ")[::2] for line in lines)
            verdict = "**Yes**." if said["Given answer"] == said["Correct answer"] else "No"
            status, verdict = served.faults.pop(0) if served.faults else (200, verdict)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": verdict}}]}).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("JUDGE_API_KEY", "secret-key")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.calls, served.faults = [], []
        served.url = f"http://127.0.0.1:{served.server_port}/v1"
        threading.Thread(target=served.serve_forever, args=(0.01,)).start()
        yield served
        served.shutdown()


def test_a_served_judge_grades_scores_and_rewards(server):
    benchmark = Squad(data="generated", judge="own", judge_url=server.url, **FEW)
    assert metrics(benchmark, Says(benchmark, str))["judged_accuracy"] == 1
    assert metrics(benchmark, Says(benchmark, "not {}".format))["judged_accuracy"] == 0
    [quiz] = benchmark.episodes()[0].exercises
    assert quiz.score([quiz.queries[0].answers[0], "other", ""]) == 1 / 3
    assert set(server.calls) == {("/v1/chat/completions", "Bearer secret-key", "own")}
    assert "graded by own, not by GPT-4.1" in benchmark.reductions()


def test_a_judge_that_fails_gives_no_mark(server):
    def mark(*faults):
        server.faults += faults
        return ServedJudge("own", server.url).marks(QUERIES[:1], ["1911"])

    assert mark((429, "No")) == [True]
    assert mark((200, "Yes and no")) == mark((200, "Perhaps yes")) == [False]
    for fault in ((401, "secret-key is wrong"), (200, None), (307, "No")):
        with pytest.raises(ConnectionError, match=f"gives no verdict: {fault[0]}") as error:
            mark(fault)
        assert "secret-key" not in str(error.value)
    for faults, message in (
        ((404, None), "Check benchmark.judge_url"),
        ((200, "Yes"), "yes and no"),
    ):
        server.faults[:] = [faults] * 2
        with pytest.raises(BadInput, match=message):
            Squad(data="generated", judge="own", judge_url=server.url, **FEW).test_data()


def test_a_local_judge_must_tell_right_from_wrong(monkeypatch):
    [quiz] = Squad(data="generated", judge="tiny-random", **FEW).episodes()[0].exercises
    answers = [quiz.queries[0].answers[0], "Seven apples", "Seven apples"]
    with pytest.raises(BadInput, match="choose a model that says yes and no"):
        quiz.score(answers)

    def generate(_, asked, most):
        return ["no" if "apples" in request else "yes" for request in asked]

    monkeypatch.setattr(grading.ModelPredictor, "generate", generate)
    assert quiz.score(answers) == 1 / 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("{judge_url: 'http://localhost/v1'}", "needs `judge`"),
        ("{judge: own, judge_url: 'localhost/v1'}", "give an address"),
        ("{judge: own, judge_url: 'http://me:pw@localhost/v1'}", "takes no password"),
    ],
)
def test_a_bad_address_is_refused(settings, message):
    with pytest.raises(BadInput, match=message):
        load_sweep("dream-smoke", [f"benchmark={settings}"])
