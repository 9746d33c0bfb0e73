"""From a question and its answer to tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.model import Template
from trainables.interfaces import Example
from trainables.modeling.packing import shared_length

_PLAIN = (
    "{% for message in messages %}"
    "{% if message.role == 'system' %}{{ message.content + '\\n' }}"
    "{% elif message.role == 'user' %}{{ 'Question: ' + message.content + '\\n' }}"
    "{% else %}{{ 'Answer: ' + message.content }}{% endif %}"
    "{% endfor %}"
    "{% if add_generation_prompt %}Answer:{% endif %}"
)
# Templates take the date from `date_string`, or from this function, which would give today's.
_FIXED_DATE = "{% macro strftime_now(form) %}{{ date_string }}{% endmacro %}{{ '' }}"


@dataclass(frozen=True)
class Tokens:
    ids: tuple[int, ...]
    prompt_length: int

    @property
    def labels(self) -> tuple[int, ...]:
        return self.ids[self.prompt_length :]


class Chat:
    def __init__(self, tokenizer: Any, template: Template) -> None:
        self.tokenizer = tokenizer
        self._template = template
        self._plain = template.chat == "plain" or (
            template.chat == "auto" and not tokenizer.chat_template
        )
        own = tokenizer.get_chat_template if template.chat == "auto" else lambda: template.chat
        self._jinja = _PLAIN if self._plain else _FIXED_DATE + own()
        if tokenizer.eos_token_id is None:
            raise BadInput("the tokenizer has no end-of-text token; set its eos_token")
        # Every epoch's scoring and every trial of a rank ask for the same rows.
        self.encode = lru_cache(maxsize=100_000)(self._encode)
        self.prompt = lru_cache(maxsize=100_000)(self._prompt)

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(
            list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def _prompt(self, question: str) -> tuple[int, ...]:
        return self._tokenise(question, None)

    def _encode(self, example: Example) -> Tokens:
        """The whole conversation, ending in end-of-text. All past the prompt is labelled."""
        ids = self._tokenise(example.question, example.answer)
        if ids[-1] != self.tokenizer.eos_token_id:
            ids += (self.tokenizer.eos_token_id,)
        # A token that spans the prompt's last space and the answer's first word is the answer's.
        shared = shared_length([ids, self.prompt(example.question)])
        if not 0 < shared < len(ids):
            raise BadInput(
                "model.template.chat: the template must print the question, then the answer"
            )
        return Tokens(ids, shared)

    def _tokenise(self, question: str, answer: str | None) -> tuple[int, ...]:
        template = self._template
        turns = {"system": template.system_prompt or None, "user": question, "assistant": answer}
        text = self.tokenizer.apply_chat_template(
            [{"role": role, "content": said} for role, said in turns.items() if said is not None],
            chat_template=self._jinja,
            add_generation_prompt=answer is None,
            tokenize=False,
            date_string=template.date,
        )
        return tuple(self.tokenizer(text, add_special_tokens=self._plain)["input_ids"])
