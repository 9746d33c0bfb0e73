"""The long-context benchmarks' documents and scores."""

import json
import math
import re

import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.long_context import DocumentSettings
from tests.support.training import language_model
from trainables.benchmarks.long_context.babi import read_stories
from trainables.benchmarks.long_context.factory import open_suite
from trainables.benchmarks.long_context.suite import pooled_score
from trainables.benchmarks.sample import Sample
from trainables.modeling.scoring.context_predictor import ContextPredictor

MODEL = language_model()
CHAT = MODEL.chat
OPTIONS = dict(
    zip([f"answer_{x}" for x in "abcde"], ["Gout", "Asthma", "Flu", "7", "Anemia"], strict=True)
)
BABILONG = {"input": "Mary went to the garden.", "question": "Where is Mary? ", "target": "garden"}


def suite(name, **settings):
    return open_suite(name, DocumentSettings(**{"rows": 3, "filler": "generated"} | settings))


def patient(name, characters, questions=1):
    asked = [{"No": 0, "question": "Which?", "correct": "Asthma", **OPTIONS}] * questions
    return {"name": name, "texts": {"text_0": "x" * characters}, "questions": asked}


def saved(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))
    return {"data": str(path)}


@pytest.mark.parametrize("name", ["mk_niah_1", "mk_niah_2", "mk_niah_3"])
def test_a_haystack_fills_its_length_and_holds_the_needle_once(name):
    documents, controls = (list(suite(name, needle=n).documents(2000, CHAT)) for n in (True, False))
    assert len({document.text for document in documents}) == 3
    for document, control in zip(documents, controls, strict=True):
        (query,) = document.queries
        asked = (
            f"Question: {document.text}\n\n{query.prompt.question}\nAnswer: {query.prompt.reply}"
        )
        assert 2000 - 120 < len(asked) + 128 <= 2000  # A token is a byte.
        key = re.search(r"for (\S+) mentioned", query.prompt.question)[1]
        needles = re.findall(r"for (\S+) is: ([\w-]+)\.", document.text)
        assert [value for needle_key, value in needles if needle_key == key] == [query.answer]
        assert len(needles) == 4 if name == "mk_niah_1" else len(needles) > 10
        assert len(query.answer) == (36 if name == "mk_niah_3" else 7)
        assert control.queries == document.queries
        assert query.answer not in control.text and key not in control.text


def test_needles_lie_at_all_depths():
    documents = suite("mk_niah_2", rows=40).documents(1500, CHAT)
    depths = [doc.text.index(doc.queries[0].answer) / len(doc.text) for doc in documents]
    assert {int(4 * depth) for depth in depths} == {0, 1, 2, 3}


def test_a_text_that_is_measured_in_slices_has_its_whole_length():
    subject = suite("mk_niah_2", rows=1, max_new_tokens=1)
    (document,) = subject.documents(50_000, CHAT)
    prompt = document.queries[0].prompt
    asked = f"Question: {document.text}\n\n{prompt.question}\nAnswer: {prompt.reply}"
    assert 49_500 <= subject.tokens(document, CHAT) == len(asked) + 1 <= 50_000


def test_babi_facts_are_hidden_in_their_order(shared):
    folder = shared / "data/babi"
    stories = read_stories(folder / "qa1_single-supporting-fact_test.txt")
    assert len(stories) == 100
    for story in stories:
        person = story.question.split()[-1].rstrip("?")
        assert [fact for fact in story.facts if person in fact][-1].endswith(f" {story.target}.")
    documents = list(suite("babilong", babilong={"data": str(folder)}).documents(3000, CHAT))
    assert [doc.queries[0].task for doc in documents] == ["qa1", "qa2", "qa3", "qa4", "qa5"] * 3
    for story, document in zip(stories, documents[::5], strict=False):
        assert (
            tuple(re.findall(r"(?:Mary|John|Sandra|Daniel) [^.]+\.", document.text)) == story.facts
        )


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        ("The Garden", True),
        ("garden. Or the office", True),
        ("garden<context>office", True),
        ("garden, north of the kitchen", True),
        ("garden or office", False),
        ("Well. garden", False),
    ],
)
def test_babilong_wants_the_target_and_no_other_label(tmp_path, reply, right):
    saved(tmp_path / "data/qa4/1k.json", [BABILONG | {"question": "What is north of the kitchen?"}])
    subject = suite("babilong", babilong={"data": str(tmp_path), "tasks": "qa4"})
    (document,) = subject.documents(1024, CHAT)
    assert subject.is_right(document.queries[0], reply) is right


@pytest.mark.parametrize(
    ("reply", "right"),
    [(" asthma.</answer> Not anemia, anemia", True), ("Astma", True), ("Flu", False), ("", False)],
)
def test_longhealth_takes_the_option_most_like_the_span(tmp_path, reply, right):
    subject = suite("longhealth", longhealth=saved(tmp_path / "p.json", {"1": patient("A", 10)}))
    assert subject.is_right(subject.all_documents[0].queries[0], reply) is right


def test_a_document_counts_under_the_first_length_that_holds_it(tmp_path):
    sizes = {"A": (10, 2), "B": (20, 2), "C": (30, 2), "D": (900, 1), "E": (3000, 5)}
    data = saved(tmp_path / "p.json", {name: patient(name, *size) for name, size in sizes.items()})
    subject = suite("longhealth", longhealth=data, lengths=["2k", 500, 600])
    assert [len(doc.queries) for doc in subject.documents(500, CHAT)] == [2, 1]
    assert [subject.count(length, CHAT) for length in (500, 600, 2048)] == [3, 0, 1]
    assert subject.count_too_long(CHAT) == 5


def test_qasper_is_the_perplexity_of_the_answers_own_tokens(shared):
    subject = suite("qasper", qasper={"data": str(shared / "data/qasper")})
    (paper,), nlls = subject.all_documents, []
    assert [query.answer for query in paper.queries[:2]] == ["a vocabulary", "Yes"]
    for query in paper.queries:
        text = f"Question: {paper.text}\n\n{query.prompt.question}\nAnswer: {query.answer}"
        ids, count = torch.tensor(CHAT.tokenizer.encode(text)), len(query.answer)
        logits = MODEL.module(ids[None]).logits[0, -count - 1 : -1]
        nlls += torch.nn.functional.cross_entropy(logits, ids[-count:], reduction="none").tolist()
    scores = subject.score_queries(ContextPredictor(MODEL, paper.text), paper.queries, CHAT)
    sample = Sample({"split": "s", "row": i} | row for i, row in enumerate(scores))
    assert pooled_score(sample, ["s"])[0] == pytest.approx(
        math.exp(sum(nlls) / len(nlls)), rel=1e-5
    )


@pytest.mark.slow
def test_the_hubs_rows_are_read(monkeypatch):
    answers = {
        "answer": [{"unanswerable": False, "extractive_spans": ["x", "y"]}],
        "worker_id": ["w"],
    }
    paper = {"title": "T", "abstract": "A", "qas": {"question": ["Q?"], "answers": [answers]}}
    paper["full_text"] = {"section_name": ["S", None], "paragraphs": [["p", ""], ["q"]]}
    hub = {
        ("RMT-team/babilong", "4k", "qa1"): [BABILONG],
        ("allenai/qasper", None, "validation"): [paper],
        ("baber/paul_graham_essays", None, "train"): [{"text": "An essay.\nIts end"}],
    }
    monkeypatch.setattr("datasets.load_dataset", lambda *key, split, **_: hub[*key, split])
    (first_document,) = suite("babilong", babilong={"tasks": "qa1"}).documents(4096, CHAT)
    assert (first_document.text, first_document.queries[0].answer) == (BABILONG["input"], "garden")
    (first_document,) = suite("qasper").all_documents
    assert (first_document.text, first_document.queries[0].answer) == (
        "T\n\nA\n\nS\n\np\n\nq",
        "x, y",
    )
    assert "Its end An essay." in next(suite("mk_niah_1", filler=None).documents(999, CHAT)).text


@pytest.mark.parametrize(
    ("name", "file", "value", "cause"),
    [
        ("longhealth", "p.json", {"p1": {"name": "A"}}, "entry 'p1'.*'texts' is missing"),
        ("qasper", "p.json", {}, "is empty"),
        ("babilong", "qa1/4k.json", [BABILONG | {"target": "attic"}], "no reply could match"),
        ("babilong", "qa1/8k.json", [BABILONG], "must hold one .*qa1/4k"),
        ("babilong", "qa1_x_test.txt", "text", "line 1: expected"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, file, value, cause):
    saved(tmp_path / file, value)
    with pytest.raises(BadInput, match=cause):
        suite(name, **{name: {"data": str(tmp_path)}}).data()
