import pytest
from tokenizers import Tokenizer, decoders, models
from transformers import PreTrainedTokenizerFast

from search_spaces.model import Template
from trainables.interfaces import Example
from trainables.modeling.chat import Chat
from trainables.modeling.tiny import tiny_tokenizer

TURNS = "{% for m in messages %}[{{ m.content }}]{% endfor %}"


def rendered(template, example=Example("Q", "A")):  # noqa: B008
    chat = Chat(tiny_tokenizer(), template)
    tokens = chat.encode(example)
    return chat.decode(tokens.ids[: tokens.prompt_length]), chat.tokenizer.decode(tokens.labels)


def test_a_model_without_a_template_gets_the_plain_one():
    assert rendered(Template(system_prompt="Be brief.")) == (
        "Be brief.\nQuestion: Q\nAnswer:",
        " A<|end|>",
    )


@pytest.mark.parametrize("date", ["{{ date_string }}", "{{ '' + strftime_now('%d %b %Y') }}"])
def test_no_template_sees_todays_date(date):
    template = Template(chat=date + TURNS, system_prompt=None, date="3 Feb 2001")
    assert rendered(template) == ("3 Feb 2001[Q][", "A]<|end|>")


def test_the_default_date_is_fixed():
    template = Template(chat="{{ date_string }}" + TURNS, system_prompt=None)
    assert rendered(template)[0] == "10 Apr 2025[Q]["


def test_users_text_is_not_a_template():
    prompt, _ = rendered(Template(system_prompt=None), Example("{{ 1 + 1 }}", "A"))
    assert "{{ 1 + 1 }}" in prompt


def test_a_token_that_spans_prompt_and_answer_is_labelled():
    vocabulary = {"<e>": 0, "Q": 1, " ": 2, "A": 3, " A": 4}
    inner = Tokenizer(models.BPE(vocabulary, [(" ", "A")]))
    inner.decoder = decoders.Fuse()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<e>")
    text = "{{ messages[0].content }} {{ messages[1].content if messages[1] else '' }}"
    chat = Chat(tokenizer, Template(chat=text, system_prompt=None))
    assert chat.encode(Example("Q", "A")).labels == (4, 0)
