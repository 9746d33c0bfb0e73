"""Where an answer ends, in every way of decoding."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from search_spaces.model import Template
from tests.support.vocabularies import EOS, tokenizer
from tests.trainables.modeling.test_neighbours import module_of
from trainables.engines.world import World
from trainables.interfaces import Prompt
from trainables.modeling import generation, prefix
from trainables.modeling.chat import Chat
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.predictor import ModelPredictor
from trainables.modeling.reading import ReadingPredictor
from trainables.training.sampling import continued


def turns(opening, closing):
    every = f"{{% for m in messages %}}{opening}{{{{ m.content }}}}{closing}{{% endfor %}}"
    cue = opening.replace("{{ m.role }}", "assistant")
    return f"{every}{{% if add_generation_prompt %}}{cue}{{% endif %}}"


MARKED = turns("<open>{{ m.role }}: ", "<close>")
SPELLED = turns("[{{ m.role }}] ", "")


@pytest.fixture
def saying(monkeypatch):
    """A model whose every reply is the given text, and then end-of-text."""

    def build(text, chat="plain", kind="llama", vocabulary="bytes"):
        words = tokenizer(vocabulary)
        script = words(text + EOS, add_special_tokens=False)["input_ids"]

        def scripted(logits, rows, step):
            return torch.full((len(rows),), script[step])

        monkeypatch.setattr(generation, "likeliest", scripted)
        monkeypatch.setattr(generation, "drawing", lambda *_: scripted)
        monkeypatch.setattr(prefix.Prefix.continued.__wrapped__, "__defaults__", (scripted,))
        module = module_of(kind, vocab_size=len(words), eos_token_id=words.eos_token_id)
        return LanguageModel(module, Chat(words, Template(chat=chat, system_prompt=None)))

    return build


@pytest.mark.parametrize("kind", ["llama", "bloom"])
@pytest.mark.parametrize(
    ("chat", "said", "answer"),
    [
        ("plain", " Oslo\nQuestion: And?", " Oslo"),
        ("plain", " Oslo\nA Question: no", " Oslo\nA Question: no"),
        (MARKED, "Oslo<close>More", "Oslo"),
        (MARKED, "Oslo<open>user: And?", "Oslo"),
        (SPELLED, "Осло[user] And?", "Осло"),
    ],
)
def test_every_predictor_stops_at_the_next_turn(saying, kind, chat, said, answer):
    model, asked = saying(said, chat, kind), ["Where?", "And where else?"]
    assert ModelPredictor(model).generate(asked, 30) == [answer] * 2
    assert ModelPredictor(model).sample(asked, 30, [(0,), (1,)], 1, 1) == [(answer, True)] * 2
    assert ReadingPredictor(model, "It is north.").generate(asked, 30) == [answer] * 2


def test_plain_text_has_no_turns(saying):
    said = " Oslo\nQuestion: And?"
    asked = [Prompt("A quiz.", plain=True), "Where?"]
    assert ModelPredictor(saying(said)).generate(asked, 30) == [said, " Oslo"]


@pytest.mark.parametrize("vocabulary", ["byte_pairs", "sentencepiece"])
def test_a_token_that_straddles_the_end_gives_its_first_part(saying, vocabulary):
    model = saying("Oslo\n\nQuestion: And?", vocabulary=vocabulary)
    assert "\n\n" in [model.chat.decode([i]) for i in range(len(model.chat.tokenizer))]
    (answer,) = ModelPredictor(model).generate(["Where?"], 30)
    assert answer.lstrip() == "Oslo\n"


@pytest.mark.parametrize(
    ("chat", "said", "reply", "text"),
    [
        ("plain", "So\nQuestion: A", f"So{EOS}", f"So\nQuestion: A{EOS}"),
        (MARKED, "So<close>A", "So<close>", f"So<close>A{EOS}"),
    ],
)
def test_a_sample_to_train_on_ends_as_its_kind_does(saying, chat, said, reply, text):
    model = saying(said, chat)
    prompts = [model.chat.prompt("Why?"), model.chat.prompt(Prompt("Once", plain=True))]
    context = SimpleNamespace(model=model, world=World())
    rows = continued(context, prompts, 30, np.random.default_rng(0), 1.0)
    assert [model.chat.tokenizer.decode(row.labels) for row in rows] == [reply, text]
