"""The template of an export, as plain transformers applies it."""

import pytest
from tokenizers.processors import TemplateProcessing
from transformers import AutoTokenizer

from search_spaces.schema.model import Template
from trainables.interfaces import Prompt
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.chat.standalone_template import standalone_template
from trainables.modeling.loading.export_record import ExportRecord, attach_record
from trainables.modeling.loading.pretrained import load_tokenizer
from trainables.modeling.loading.tiny import tiny_tokenizer
from trainables.store.records import ModelSource

TURNS = "{% for m in messages %}[{{ m.role }}]@{{ m.content }}<|end|>{% endfor %}"
ASKS = "{% if add_generation_prompt %}[assistant]{% endif %}\n"
DATED = "{{ strftime_now('%Y') }} {{ tone.words[0] }}" + TURNS.replace("@", "") + ASKS
NO_SYSTEM = TURNS.replace("@", "").replace("messages", "messages if m.role != 'system'") + ASKS
THINKS = TURNS.replace("@", "{% if loop.last and m.role == 'assistant' %}<t></t>{% endif %}") + ASKS
AWKWARD = 'It\'s "{{ 1 }}" %}\\n\n🙂'
CASES = [
    (None, {"system_prompt": AWKWARD}, f"<|end|>{AWKWARD}\nQuestion: Q\nAnswer:"),
    (
        DATED,
        {"system_prompt": None, "date": "1999", "arguments": {"tone": {"words": ["dry", None]}}},
        "1999 dry[user]Q<|end|>[assistant]",
    ),
    (NO_SYSTEM, {"system_prompt": "S"}, "[user]S\n\nQ<|end|>[assistant]"),
    (THINKS, {"system_prompt": "S"}, "[system]S<|end|>[user]Q<|end|>[assistant]<t></t>"),
]


def exported(folder, jinja, settings):
    tokenizer, template = tiny_tokenizer(), Template(**settings)
    tokenizer.chat_template = jinja
    starts = TemplateProcessing(single="<|end|> $A", special_tokens=[("<|end|>", 0)])
    tokenizer.backend_tokenizer.post_processor = starts
    chat = ChatEncoder(tokenizer, template)
    record = ExportRecord(template=template, precision="fp32")
    attach_record(tokenizer, record, standalone_template(chat, bare=False))
    tokenizer.save_pretrained(folder)
    return chat


def asked(tokenizer, *turns, **options):
    messages = [{"role": role, "content": content} for role, content in (*turns, ("user", "Q"))]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, **options)


@pytest.mark.parametrize(("jinja", "settings", "expected"), CASES)
def test_it_prints_the_scored_prompt_untold(tmp_path, jinja, settings, expected):
    chat = exported(tmp_path, jinja, settings)
    plain = AutoTokenizer.from_pretrained(tmp_path)
    assert asked(plain, tokenize=False) == expected
    for turns in ((), (("user", "a"), ("assistant", "b"))):
        assert tuple(asked(plain, *turns)["input_ids"]) == chat.prompt(Prompt("Q", earlier=turns))
    assert (
        load_tokenizer(ModelSource(name=str(tmp_path), digest=str(tmp_path))).chat_template == jinja
    )


def test_a_callers_own_settings_win(tmp_path):
    exported(tmp_path, DATED, {"arguments": {"tone": {"words": ["dry"]}}})
    arguments = {"date_string": "2001", "tone": {"words": ["wet"]}, "tokenize": False}
    actual = asked(AutoTokenizer.from_pretrained(tmp_path), ("system", "Mine"), **arguments)
    assert actual == "2001 wet[system]Mine<|end|>[user]Q<|end|>[assistant]"


def test_a_template_that_the_user_has_edited_stays(tmp_path):
    exported(tmp_path, THINKS, {})
    (tmp_path / "chat_template.jinja").write_text(TURNS)
    assert (
        load_tokenizer(ModelSource(name=str(tmp_path), digest=str(tmp_path))).chat_template == TURNS
    )
