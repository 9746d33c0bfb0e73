"""What a chat template prints around a reply, found by having it print marked conversations.

A finished conversation need not begin with its own prompt: a template may print the system message
only in a last user turn, or a thinking block only in a last reply. So a row is put together from
the prompt, as the model gets it at inference, and the parts found here.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from jinja2 import TemplateError

from search_spaces.errors import BadInput
from search_spaces.schema.model import Template

# Each is (role, content).
Turns = Sequence[tuple[str, str]]

_PLAIN = (
    "{% for message in messages %}"
    "{% if message.role == 'system' %}{{ message.content + '\\n' }}"
    "{% elif message.role == 'user' %}{{ 'Question: ' + message.content + '\\n' }}"
    "{% else %}{{ 'Answer: ' + message.content + ('' if loop.last else '\\n') }}{% endif %}"
    "{% endfor %}"
    "{% if add_generation_prompt %}Answer:{% endif %}"
)
# Templates take the date from `date_string`, or from this function, which would give today's.
_FIXED_DATE = "{% macro strftime_now(form) %}{{ date_string }}{% endmacro %}{{ '' }}"

# Contents that no template prints by itself, and that a change of case leaves alone.
_MARK = "7305186{}4927361"
_SYSTEM, _QUESTION, _REPLY, _FIRST_QUESTION, _FIRST_REPLY = map(_MARK.format, range(5))
_FIRST_EXCHANGE = (("user", _FIRST_QUESTION), ("assistant", _FIRST_REPLY))
_OPENING_TAG, _CLOSING_TAG = r"<[\w:]+>", r"</[\w:]+>"


@dataclass(frozen=True)
class ReplyDelimiters:
    """The text that a chat template puts on either side of the last reply.

    For ChatML, `generation_prompt`, `separator` and `header` are all the end of the user's turn and
    the start of the assistant's, and `end` is `<|im_end|>`. They differ where a template adds a
    thinking block, or a space, in only some of these places.
    """

    generation_prompt: str
    """What follows the question in the template's generation prompt."""
    separator: str
    """What stands between question and reply in a finished conversation."""
    tail: str
    """All that follows the reply there."""
    header: str
    """What follows the question when the reply itself is to come next."""
    gap: str
    """The spaces between `header` and the reply, which tokenizers join to its first word."""
    end: str
    """What closes the reply."""


class ChatTemplate:
    """A model's Jinja chat template, under a sweep's `model.template`. It works on text alone.

    `ChatEncoder` turns its text into tokens.
    """

    def __init__(
        self, tokenizer: Any, settings: Template, markers: re.Pattern[str], ends: Collection[str]
    ) -> None:
        """`markers` matches the tokenizer's special tokens. `ends` are the model's EOS tokens."""
        self._ends = ends
        self._tokenizer, self._settings, self._markers = tokenizer, settings, markers
        self.is_plain = settings.chat == "plain" or (
            settings.chat == "auto" and not tokenizer.chat_template
        )
        is_auto = settings.chat == "auto"
        get_template = tokenizer.get_chat_template if is_auto else lambda: settings.chat
        jinja = _PLAIN if self.is_plain else _FIXED_DATE + get_template()
        for name in settings.arguments.keys() - {"enable_thinking", *re.findall(r"\w+", jinja)}:
            raise BadInput(
                f"model.template.arguments: the chat template does not read `{name}`; "
                "correct or remove it"
            )
        self.arguments = {"chat_template": jinja, "date_string": settings.date} | settings.arguments
        """For the tokenizer's `apply_chat_template`."""
        self.thinks = settings.arguments.get("enable_thinking") is True
        self._delimiters = lru_cache(maxsize=1_000)(self._find_delimiters)
        self._check_roles = lru_cache(maxsize=10_000)(self._refuse_dropped_turns)

    def conversation(self, earlier: Turns, question: str) -> Turns:
        """The turns up to a question, with the system message where the template can print it.

        Without a place for one, a user's system message opens the first user turn, and the default
        one is left out.
        """
        turns, system = [*earlier, ("user", question)], self._settings.system_prompt
        is_default = system == Template().system_prompt
        if turns[0][0] == "system":
            system, is_default = turns.pop(0)[1], False
        if system and self._prints_system:
            turns.insert(0, ("system", system))
        elif system and not is_default:
            first = [role for role, _ in turns].index("user")
            turns[first] = ("user", f"{system}\n\n{turns[first][1]}")
        self._check_roles(tuple(role for role, _ in turns))
        return turns

    def render(self, turns: Turns, add_prompt: bool) -> str:
        """The template's own text. `add_prompt` adds its generation prompt."""
        try:
            return self._tokenizer.apply_chat_template(
                [{"role": role, "content": content} for role, content in turns],
                add_generation_prompt=add_prompt,
                tokenize=False,
                **self.arguments,
            )
        except (TemplateError, TypeError) as error:
            raise BadInput(
                f"model.template: the chat template fails: {error}. Check `chat` and `arguments`"
            ) from error

    def delimiters(self, turns: Turns) -> ReplyDelimiters:
        """Those of the reply to `turns`. A system message may switch a thinking block on or off."""
        system = tuple(turns[:1]) if turns[0][0] == "system" else ()
        return self._delimiters(system + (_FIRST_EXCHANGE if len(turns) > len(system) + 1 else ()))

    def context(self, turns: Turns) -> str:
        """All that comes before the reply to these turns, but the delimiters' `gap`."""
        marks, prompt = self.delimiters(turns), self.render(turns, True)
        if not prompt.endswith(marks.generation_prompt):  # The question has changed what follows.
            return prompt
        return prompt.removesuffix(marks.generation_prompt) + marks.header

    def prompt(self, turns: Turns, prefill: str = "") -> str:
        """The text to generate from, which ends in `prefill` if the reply is begun for the model.

        Otherwise it is the reply's context, unless the model is asked to think first.
        """
        if prefill:
            return self.context(turns) + self.delimiters(turns).gap + prefill
        return self.render(turns, True) if self.thinks else self.context(turns)

    def exchange(self, turns: Turns, reply: str) -> tuple[str, str]:
        """The context, and the reply with its `gap`, trimmed if the template trims it."""
        marks, whole = self.delimiters(turns), self.render([*turns, ("assistant", reply)], False)
        for content in (reply, reply.strip(), reply.lstrip("\n"), reply.lstrip(), reply.rstrip()):
            if whole.endswith(marks.separator + content + marks.tail):
                return self.context(turns), marks.gap + content
        if not re.search(_CLOSING_TAG, reply):
            return self.context(turns), marks.gap + reply
        # The reply has a thinking block of its own, which the template moved or dropped.
        prompt, tag = self.render(turns, True), re.match(_OPENING_TAG, reply)
        if tag and tag[0] in marks.generation_prompt:
            prompt = prompt[: prompt.rindex(tag[0])]
        return prompt, reply

    def transcript(self, turns: Turns, reply: str) -> tuple[str, str]:
        """The prompt, and all that the template prints after it in the finished conversation."""
        marks, prompt = self.delimiters(turns), self.render(turns, True)
        whole = self.render([*turns, ("assistant", reply)], False)
        finished = prompt.removesuffix(marks.generation_prompt) + marks.separator.rstrip(" ")
        for context in (prompt, finished):
            if whole.startswith(context):
                return context, whole[len(context) :]
        context, content = self.exchange(turns, reply)
        return context, content + marks.tail

    @cached_property
    def stops(self) -> tuple[str, ...]:
        """Special tokens and texts that show a reply to be over: its end, or the next turn."""
        end, between = self.delimiters(self.conversation((), _QUESTION)).end, self._between_turns
        closing, stops = self._markers.split(end)[0], self._markers.findall(end)[-1:]
        if closing.lstrip(" ").startswith(("<", "\n")):  # A lone bracket may be part of a reply.
            stops.append(closing.strip() if "<" in closing else closing.rstrip())
        opening = between.removeprefix(end if between.startswith(end) else closing)
        if first := self._markers.match(opening.lstrip()):
            stops.append(first[0])
        else:
            text = self._markers.split(opening)[0].strip()
            # Words such as `Question:` begin a turn only where they begin a line.
            stops.append(text if re.match(r"<.+>|\[.+]", text) else f"\n{text}")
        return tuple(filter(str.strip, stops))

    def _find_delimiters(self, earlier: Turns) -> ReplyDelimiters:
        turns = [*earlier, ("user", _QUESTION)]
        prompt = self.render(turns, True)
        before, reply, tail = self.render([*turns, ("assistant", _REPLY)], False).partition(_REPLY)
        if not (reply and _QUESTION in prompt and _QUESTION in before):
            raise BadInput(
                f"model.template.chat: the template drops the {'question' if reply else 'answer'}; "
                "it must print the question, then the answer"
            )
        opener, separator = (text.rpartition(_QUESTION)[2] for text in (prompt, before))
        cue = prompt.removeprefix(self.render(turns, False))
        kept, added = _split_header(opener, separator, cue)
        lead = added.rstrip(" ")
        gap, end = added[len(lead) :], self._end_of_turn(tail, opener)
        return ReplyDelimiters(opener, separator, tail, kept + lead, gap, end)

    def _end_of_turn(self, tail: str, opener: str) -> str:
        """The part of `tail` that closes the turn; the rest leads to another or ends them all."""
        between, eos = self._between_turns, self._tokenizer.eos_token
        if not tail.strip():
            # Some templates close every turn but the last. They close the user's in the same way.
            # Others close none, and their models end a reply by opening the user's turn.
            marker = self._markers.match(between)
            if marker and (opener.startswith(marker[0]) or marker[0] in self._ends):
                return marker[0]
            return eos
        first = self._markers.search(tail)
        if not first:
            return tail.rstrip() + eos
        end = tail[: first.end()]
        # Several tokens close a turn together if every reply has them all, up to end-of-text.
        several = tail[: tail.index(eos) + len(eos)] if eos in tail else end
        is_closing = between.startswith(several) and not self._markers.sub("", several[len(end) :])
        return several if is_closing else end

    @cached_property
    def _between_turns(self) -> str:
        """What stands between a reply and the next question."""
        text = self._try_render([*_FIRST_EXCHANGE, ("user", _QUESTION)])
        between, question, _ = text.partition(_FIRST_REPLY)[2].partition(_QUESTION)
        return between if question else ""

    @cached_property
    def _prints_system(self) -> bool:
        text = self._try_render([("system", _SYSTEM), ("user", _QUESTION)])
        return _SYSTEM in text and _QUESTION in text

    def _refuse_dropped_turns(self, roles: tuple[str, ...]) -> None:
        turns = [(role, _MARK.format(number)) for number, role in enumerate(roles, 1)]
        rendered = set(re.findall(_MARK.format(r"\d+?"), self.render(turns, True)))
        for number, (role, content) in reversed(list(enumerate(turns, 1))):
            if content not in rendered:
                name = "the question" if number == len(turns) else f"an earlier {role} turn"
                raise BadInput(
                    f"model.template.chat: the template drops {name} (turn {number} of "
                    f"{len(turns)}); give one that prints every turn"
                )

    def _try_render(self, turns: Turns) -> str:
        """The prompt, or nothing if the template refuses such turns."""
        try:
            return self.render(turns, True)
        except BadInput:
            return ""


def _split_header(opener: str, separator: str, cue: str) -> tuple[str, str]:
    """Split a reply's header into what stays of the generation prompt, and what is added to it.

    A finished turn may add an empty thinking block. A block that the prompt opens and a finished
    turn lacks is taken out, since a reply does not stand inside it. `opener` and `separator` follow
    the question in a prompt and in a finished turn; `cue` is what `add_generation_prompt` adds.
    """
    for kept in (opener, re.sub(rf"{_OPENING_TAG}\s*\Z", "", opener)):
        if separator.startswith(kept):
            return kept, separator[len(kept) :]
    return opener, separator.rpartition(cue)[2] if cue and cue in separator else ""
