import pytest
from tokenizers import Tokenizer, decoders, models
from transformers import PreTrainedTokenizerFast

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.model import Template
from tests.support.vocabularies import BOS, EOS, tokenizer
from trainables.interfaces import (
    BarePrompt,
    Completion,
    Continuation,
    Conversation,
    Example,
    Prompt,
)
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.loading.tiny import tiny_tokenizer

TURNS = "{% for m in messages %}[{{ m.content }}]{% endfor %}"
THINKING = (
    "{% for m in messages %}<open>{{ m.role }}:"
    "{% if m.role == 'assistant' and loop.last %}<think></think>{% endif %}"
    "{{ m.content.split('</think>')[-1] }}<close> {% endfor %}"
    "{% if add_generation_prompt %}<open>assistant:"
    "{{ '<think></think>' if enable_thinking is false else '<think>' }}{% endif %}"
)


def rendered(template, example=Example("Q", "A")):  # noqa: B008
    chat = ChatEncoder(tiny_tokenizer(), template)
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
    merging = PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<e>")
    text = "{{ messages[0].content }} {{ messages[1].content if messages[1] else '' }}"
    chat = ChatEncoder(merging, Template(chat=text, system_prompt=None))
    assert chat.encode(Example("Q", "A")).labels == (4, 0)


def chat_of(text, **settings):
    return ChatEncoder(tokenizer(), Template(chat=text, **{"system_prompt": None} | settings))


def asked(chat, question="Q"):
    return chat.tokenizer.decode(chat.prompt(question))


def test_a_model_thinks_before_it_answers_only_if_asked_to():
    begins = "<open>user:Q<close> <open>assistant:<think>"
    thinking = chat_of(THINKING, arguments={"enable_thinking": True})
    assert asked(chat_of(THINKING)) == f"{begins}</think>"
    assert asked(thinking) == asked(chat_of(THINKING), BarePrompt("Q")) == begins
    assert asked(thinking, Prompt("Q", "It is")) == f"{begins}</think>It is"
    assert thinking.encode(Example("Q", "A")) == chat_of(THINKING).encode(Example("Q", "A"))


@pytest.mark.parametrize("answer", ["<think>Hm.</think>A", "Hm.</think>A"])
def test_a_replys_own_thinking_is_labelled_though_the_template_drops_it(answer):
    chat = chat_of(THINKING)
    tokens = chat.encode(Example("Q", answer))
    assert chat.tokenizer.decode(tokens.labels) == f"{answer}<close>"
    assert chat.tokenizer.decode(tokens.ids).endswith("assistant:<think>Hm.</think>A<close>")


def test_arguments_reach_the_template_from_a_command_line():
    overrides = [
        "model.template.arguments.mood=calm",
        "model.template.arguments.enable_thinking=false",
    ]
    arguments = load_sweep("smoke", overrides).cells[0].settings.model.template.arguments
    assert asked(chat_of("{{ mood }}{{ enable_thinking }}" + TURNS, arguments=arguments)) == (
        "calmFalse[Q]["
    )
    assert len({Template(arguments=values) for values in ({}, arguments, dict(arguments))}) == 2


def test_arguments_that_would_do_nothing_or_harm_are_refused():
    with pytest.raises(BadInput, match="does not read `enable_thinkng`"):
        chat_of(THINKING, arguments={"enable_thinkng": False})
    with pytest.raises(ValueError, match="sets `tokenize` itself"):
        Template(arguments={"tokenize": True})
    with pytest.raises(ValueError, match="without quotes"):
        Template(arguments={"enable_thinking": "false"})


def test_a_template_without_a_system_role_gets_the_users_system_message_but_not_the_default():
    text = "{{ raise_exception('no') if messages[0].role == 'system' else '' }}" + TURNS
    assert asked(ChatEncoder(tokenizer(), Template(chat=text))) == "[Q]["
    assert asked(chat_of(text, system_prompt="Be brief.")) == "[Be brief.\n\nQ]["
    assert asked(chat_of(text), Prompt("Q", earlier=(("system", "S"),))) == "[S\n\nQ]["


@pytest.mark.parametrize(
    ("loop", "dropped"),
    [
        ("(messages if add_generation_prompt else messages[:-1])", "the answer"),
        ("messages if m.role != 'user'", "the question"),
        ("messages[-2:]", "an earlier user turn"),
    ],
)
def test_what_a_template_drops_is_refused_by_name(loop, dropped):
    row = Conversation("Q", "A", (("user", "R"), ("assistant", "B")))
    with pytest.raises(BadInput, match=f"drops {dropped}"):
        chat_of(TURNS.replace("messages", loop)).check([row])


def test_a_turn_that_nothing_closes_ends_as_the_model_says():
    text = "{% for m in messages %}{{ '<open>' if m.role == 'user' else '<seal>' }}{{ m.content }}"
    vocabulary, template = tokenizer(), Template(chat=text + "{% endfor %}")
    for ends, end in [([EOS], EOS), ([EOS, "<open>"], "<open>")]:
        chat = ChatEncoder(vocabulary, template, vocabulary.convert_tokens_to_ids(ends))
        assert vocabulary.decode(chat.encode(Example("Q", "A")).labels) == f"A{end}"


def test_a_reply_stops_at_its_end_or_where_the_next_turn_begins():
    chat, plain = chat_of(THINKING), chat_of("plain")
    names = set(chat.tokenizer.convert_ids_to_tokens(list(chat.stop_ids)))
    assert (names, chat.stop_texts) == ({EOS, "<close>", "<open>"}, ())
    assert (plain.stop_ids, plain.stop_texts) == ({chat.tokenizer.eos_token_id}, ("\nQuestion:",))
    words = chat_of("{% for m in messages %}<{{ m.role }}>{{ m.content }}</turn> {% endfor %}")
    assert words.stop_texts == ("</turn>", "<user>")


@pytest.mark.parametrize("start", ["", BOS])
def test_a_tokenizers_appended_end_token_is_in_no_prompt_or_text(start):
    chat = ChatEncoder(tokenizer(around=f"{start} $A {EOS}".strip()), Template(system_prompt=None))
    decode = chat.tokenizer.decode
    assert asked(chat) == f"{start}Question: Q\nAnswer:"
    assert asked(chat, Prompt("Once", plain=True)) == f"{start}Once"
    assert asked(chat, Prompt(f"{start}Once", plain=True)) == f"{start}Once"
    for row, whole, labels in [
        (Example("Q", "A"), f"Question: Q\nAnswer: A{EOS}", f" A{EOS}"),
        (Completion("Q", " A", "It is"), "Question: Q\nAnswer: It is A", " A"),
        (Continuation("Once", " more"), "Once more", " more"),
    ]:
        tokens = chat.encode(row)
        assert (decode(tokens.ids), decode(tokens.labels)) == (start + whole, labels)
