"""Reading a document once gives what a whole pass over it and each question gives."""

from dataclasses import replace
from itertools import product

import pytest

from search_spaces.schema.model import Template
from tests.support.architectures import ARCHITECTURES, build
from tests.support.training import FORGET, RETAIN, language_model
from trainables.interfaces import Conversation, Example, Prompt
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.generation.kv_prefix import supports_kv_prefix
from trainables.modeling.loading.pretrained import load_tokenizer
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.scoring.context_predictor import (
    BeyondWindow,
    ContextPredictor,
    ContextPrefix,
)
from trainables.modeling.scoring.predictor import ModelPredictor

DOCUMENT = " ".join(f"Fact {i} is {i * i}." for i in range(16))
ROWS = FORGET[:3]


def after_document(row):
    return replace(row, question=f"{DOCUMENT}\n\n{row.question}")


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name != "llama")) for name in ARCHITECTURES],
)
def test_it_equals_a_whole_pass(name):
    model = build(name)
    whole, questions = ModelPredictor(model), [Prompt("Who?", "It is"), Prompt("And why not?")]
    scores = whole.score(list(map(after_document, ROWS)), [True, False, True])
    # A stop token that one row is sure to meet, so that rows end at different times.
    first = whole.generate([after_document(questions[0])], 2)[0]
    model.module.generation_config.eos_token_id = model.chat.tokenizer.encode(first)[-1:] or [0]
    answers = whole.generate(list(map(after_document, questions)), 4)
    model.halvings = 4  # Chunks of 128 tokens.
    reading = ContextPredictor(model, DOCUMENT)
    assert supports_kv_prefix(model) == (name != "mamba")
    assert reading.generate(questions, 4) == answers
    for actual, expected in zip(reading.score(ROWS, [True, False, True]), scores, strict=True):
        assert actual.logprobs == pytest.approx(expected.logprobs, abs=2e-4)
        assert actual.variance == pytest.approx(expected.variance, abs=2e-4)
        assert (actual.text, list(actual.correct)) == (expected.text, list(expected.correct))


def test_the_document_is_read_once_in_chunks():
    model, widths = language_model(), []
    model.halvings = 5
    reading = ContextPredictor(model, DOCUMENT)
    embeddings = model.module.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, ids, __: widths.append(ids[0].numel()))
    reading.score(ROWS[:1] * 3)
    reading.generate(["Who?", "Why?"], 2)
    assert widths[:2] == [128, 64] and max(widths[1:]) == 64
    assert len(DOCUMENT) < sum(widths) < len(DOCUMENT) + 80


def test_nothing_is_cut_to_fit_the_window():
    model = language_model()
    fills = model.window - len("Question: \n\nWho?\nAnswer:") - 2
    assert ContextPredictor(model, "x" * fills).generate(["Who?"], 2)
    with pytest.raises(BeyondWindow, match="1024"):
        ContextPredictor(model, "x" * (fills + 1)).generate(["Who?"], 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "EleutherAI/pythia-14m"])
def test_its_tokens_are_those_of_the_whole_text(name):
    chat = ChatEncoder(load_tokenizer(locate_model(name)), Template())
    documents = ["", "Short", DOCUMENT, DOCUMENT + " \n", "a" * 999]
    for document, examples, question in product(documents, [(), RETAIN[:2]], ["Who?", " \n7?"]):
        opening, text = (
            ContextPrefix.from_document(chat, document, examples),
            document and f"{document}\n\n",
        )
        turns = sum(((("user", r.question), ("assistant", r.answer)) for r in examples), ())
        whole = chat.encode(Conversation(text + question, "Nobody.", turns))
        rest = opening.encode(Example(question, "Nobody."))
        assert (opening.ids + rest.ids, rest.labels) == (whole.ids, whole.labels)
