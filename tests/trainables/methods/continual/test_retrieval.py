"""Retrieval, and its BM25."""

from math import log

import pytest

from tests.support.training import language_model, method_on, through_a_file
from trainables.interfaces import Continuation, Conversation, Episode, Example, Prompt
from trainables.methods.continual.bm25 import Bm25
from trainables.modeling.scoring.predictor import ModelPredictor

STORY = (
    Continuation("", "Mary went to the garden. Answer in one word. John went to the office."),
    Continuation("", " Mary went to the kitchen. It rained. Mary went to the hallway."),
)
QUESTION = "Answer in one word.\nWhere's Mary?"


def assert_asks(rows, expected, question=QUESTION, **settings):
    model = language_model()
    with method_on(model, {"name": "retrieval", **settings}) as first:
        first.begin(Episode(learn=rows[:1]))
        first.advance()
        state = through_a_file(first.state())
    with method_on(model, {"name": "retrieval", **settings}) as method:
        method.begin(Episode(learn=rows[:1]), state)
        method.begin(Episode(learn=rows[1:]))
        method.advance()
        predictor, bare = method.predictor(), ModelPredictor(model)
        actual = predictor.score([Example(question, "x")])[0].logprobs
        assert list(actual) == list(bare.score([expected])[0].logprobs)
        prompt = Prompt(expected.question, earlier=expected.earlier)
        assert predictor.generate([question], 3) == bare.generate([prompt], 3)


def test_bm25_is_lucenes_formula():
    scores = Bm25(["a cat", "Cat, cat and dog", "", "the owl"]).scores("cat dog? cat, emu")
    cat, dog = log(1 + 2.5 / 2.5), log(1 + 3.5 / 1.5)
    # The mean length is 2, so the damping is 1.2 at that length and 1.2 * 1.75 at twice it.
    assert scores == pytest.approx([cat / 2.2, cat * 2 / 4.1 + dog / 3.1, 0, 0])


@pytest.mark.parametrize(
    ("settings", "found"),
    [
        ({"top_k": 2}, "Mary went to the kitchen.\nMary went to the hallway."),
        ({"top_k": 1, "unit": "chunk"}, STORY[1].answer.strip()),
    ],
)
def test_the_best_and_newest_parts_come_in_their_order_and_the_instruction_finds_none(
    settings, found
):
    assert_asks(STORY, Conversation(f"{found}\n\n{QUESTION}", "x"), **settings)


def test_a_question_without_a_question_mark_is_searched_for_when_an_instruction_ends_it():
    question = "Say where John went.\nOptions:\noffice\ncellar\nAnswer in one word."
    expected = Conversation(f"John went to the office.\n\n{question}", "x")
    rows = (Continuation("", "John went to the office."), Continuation("", "The answer was late."))
    assert_asks(rows, expected, question, top_k=1)


@pytest.mark.parametrize("encoder", [None, "tiny-random"])
def test_an_example_is_an_earlier_turn(encoder):
    rows = tuple(Example(f"Name it.\n{text}", text[0]) for text in ("red fox", "big owl", "a hen"))
    turns = (("user", "Name it.\nbig owl"), ("assistant", "b"))
    expected = Conversation("Name it.\nbig owl", "x", turns)
    assert_asks(rows, expected, expected.question, top_k=1, encoder=encoder)


def test_the_worst_parts_give_way_to_the_window():
    rows = tuple(Continuation("", f"{words} {'z' * 600}") for words in ("Mary Mary", "Mary or"))
    assert_asks(rows, Conversation(f"{rows[0].answer}\n\n{QUESTION}", "x"))
