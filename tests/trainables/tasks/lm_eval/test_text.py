import pytest

from search_spaces.schema.model import Template
from tests.support.vocabularies import BOS, EOS, tokenizer
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.tasks.lm_eval.text import harness_prompt, harness_tokenizer


@pytest.mark.parametrize("start", ["", BOS])
def test_the_harness_gets_a_tokenizer_that_appends_nothing(start):
    own = tokenizer(around=f"{start} $A {EOS}".strip())
    assert own.decode(harness_tokenizer(ChatEncoder(own, Template())).encode("Q")) == f"{start}Q"
    assert own.decode(own.encode("Q")) == f"{start}Q{EOS}"


def test_the_harness_asks_after_the_empty_thinking_block():
    text = (
        "{% for m in messages %}{{ m.role }}:{{ '<think></think>' if m.role == 'assistant' }}"
        "{{ m.content }};{% endfor %}{{ 'assistant:' if add_generation_prompt }}"
    )
    chat = ChatEncoder(tokenizer(), Template(chat=text, system_prompt=None))
    turns = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "It is"}]
    assert harness_prompt(chat, turns[:1]) == "user:Q;assistant:<think></think>"
    assert harness_prompt(chat, turns, False) == "user:Q;assistant:<think></think>It is"
