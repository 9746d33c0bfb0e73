"""Where an answer ends, in every way of decoding."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from search_spaces.schema.model import Template
from tests.support.architectures import module_of
from tests.support.vocabularies import EOS, MARKED, tokenizer, turns
from trainables.distributed import World
from trainables.interfaces import Prompt
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.generation import decoding, kv_prefix
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.scoring.context_predictor import ContextPredictor
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.training.sampling import sample_continuations

SPELLED = turns("[{{ m.role }}] ", "")


@pytest.fixture
def saying(monkeypatch):
    """A model whose every reply is the given text, and then end-of-text."""

    def build(text, chat="plain", model_type="llama", vocabulary="bytes"):
        words = tokenizer(vocabulary)
        script = words(text + EOS, add_special_tokens=False)["input_ids"]

        def scripted(logits, rows, step):
            return torch.full((len(rows),), script[step])

        monkeypatch.setattr(decoding, "select_greedy", scripted)
        monkeypatch.setattr(decoding, "make_sampler", lambda *_: scripted)
        monkeypatch.setattr(kv_prefix.KVPrefix.generate.__wrapped__, "__defaults__", (scripted,))
        module = module_of(model_type, vocab_size=len(words), eos_token_id=words.eos_token_id)
        return LanguageModel(module, ChatEncoder(words, Template(chat=chat, system_prompt=None)))

    return build


@pytest.mark.parametrize("model_type", ["llama", "bloom"])
@pytest.mark.parametrize(
    ("chat", "output", "answer"),
    [
        ("plain", " Oslo\nQuestion: And?", " Oslo"),
        ("plain", " Oslo\nA Question: no", " Oslo\nA Question: no"),
        (MARKED, "Oslo<close>More", "Oslo"),
        (MARKED, "Oslo<open>user: And?", "Oslo"),
        (SPELLED, "Осло[user] And?", "Осло"),
    ],
)
def test_every_predictor_stops_at_the_next_turn(saying, model_type, chat, output, answer):
    model, questions = saying(output, chat, model_type), ["Where?", "And where else?"]
    assert ModelPredictor(model).generate(questions, 30) == [answer] * 2
    assert ModelPredictor(model).sample(questions, 30, [(0,), (1,)], 1, 1) == [(answer, True)] * 2
    assert ContextPredictor(model, "It is north.").generate(questions, 30) == [answer] * 2


def test_plain_text_has_no_turns(saying):
    output = " Oslo\nQuestion: And?"
    questions = [Prompt("A quiz.", plain=True), "Where?"]
    assert ModelPredictor(saying(output)).generate(questions, 30) == [output, " Oslo"]


@pytest.mark.parametrize("vocabulary", ["byte_pairs", "sentencepiece"])
def test_a_token_that_straddles_the_end_gives_its_first_part(saying, vocabulary):
    model = saying("Oslo\n\nQuestion: And?", vocabulary=vocabulary)
    assert "\n\n" in [model.chat.decode([i]) for i in range(len(model.chat.tokenizer))]
    (answer,) = ModelPredictor(model).generate(["Where?"], 30)
    assert answer.lstrip() == "Oslo\n"


@pytest.mark.parametrize(
    ("chat", "output", "reply", "text"),
    [
        ("plain", "So\nQuestion: A", f"So{EOS}", f"So\nQuestion: A{EOS}"),
        (MARKED, "So<close>A", "So<close>", f"So<close>A{EOS}"),
    ],
)
def test_a_sample_to_train_on_ends_as_its_kind_does(saying, chat, output, reply, text):
    model = saying(output, chat)
    prompts = [model.chat.prompt("Why?"), model.chat.prompt(Prompt("Once", plain=True))]
    context = SimpleNamespace(model=model, world=World())
    rows = sample_continuations(context, prompts, 30, np.random.default_rng(0), 1.0)
    assert [model.chat.tokenizer.decode(row.labels) for row in rows] == [reply, text]
