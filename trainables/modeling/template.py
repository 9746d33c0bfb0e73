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
from search_spaces.model import Template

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
class Frame:
    """The text on either side of a last reply."""

    asking: str
    """What follows the question in the template's generation prompt."""
    printed: str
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
    """A model's Jinja template under a sweep's settings. Works on text alone."""

    def __init__(
        self, tokenizer: Any, settings: Template, markers: re.Pattern[str], ends: Collection[str]
    ) -> None:
        """`markers` matches the tokenizer's special tokens; the model says that `ends` end it."""
        self._ends = ends
        self._tokenizer, self._settings, self._markers = tokenizer, settings, markers
        self.is_plain = settings.chat == "plain" or (
            settings.chat == "auto" and not tokenizer.chat_template
        )
        own = tokenizer.get_chat_template if settings.chat == "auto" else lambda: settings.chat
        jinja = _PLAIN if self.is_plain else _FIXED_DATE + own()
        for name in settings.arguments.keys() - {"enable_thinking", *re.findall(r"\w+", jinja)}:
            raise BadInput(
                f"model.template.arguments: the chat template does not read `{name}`; "
                "correct or remove it"
            )
        self.arguments = {"chat_template": jinja, "date_string": settings.date} | settings.arguments
        """For the tokenizer's `apply_chat_template`."""
        self.thinks = settings.arguments.get("enable_thinking") is True
        self._frame = lru_cache(maxsize=1_000)(self._find_frame)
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

    def printed(self, turns: Turns, asking: bool) -> str:
        """The template's own text. `asking` adds its generation prompt."""
        try:
            return self._tokenizer.apply_chat_template(
                [{"role": role, "content": said} for role, said in turns],
                add_generation_prompt=asking,
                tokenize=False,
                **self.arguments,
            )
        except (TemplateError, TypeError) as error:
            raise BadInput(
                f"model.template: the chat template fails: {error}. Check `chat` and `arguments`"
            ) from error

    def frame(self, turns: Turns) -> Frame:
        """For the reply to these turns. A system message may switch a thinking block on or off."""
        system = tuple(turns[:1]) if turns[0][0] == "system" else ()
        return self._frame(system + (_FIRST_EXCHANGE if len(turns) > len(system) + 1 else ()))

    def context(self, turns: Turns) -> str:
        """All that comes before the reply to these turns, but the frame's `gap`."""
        frame, prompt = self.frame(turns), self.printed(turns, True)
        if not prompt.endswith(frame.asking):  # The question itself has changed what follows it.
            return prompt
        return prompt.removesuffix(frame.asking) + frame.header

    def prompt(self, turns: Turns, begun: str = "") -> str:
        """What the model goes on from: the reply's context, unless it is asked to think first."""
        if begun:
            return self.context(turns) + self.frame(turns).gap + begun
        return self.printed(turns, True) if self.thinks else self.context(turns)

    def exchange(self, turns: Turns, reply: str) -> tuple[str, str]:
        """The context, and the reply with its `gap`, trimmed if the template trims it."""
        frame, whole = self.frame(turns), self.printed([*turns, ("assistant", reply)], False)
        for said in (reply, reply.strip(), reply.lstrip("\n"), reply.lstrip(), reply.rstrip()):
            if whole.endswith(frame.printed + said + frame.tail):
                return self.context(turns), frame.gap + said
        if not re.search(_CLOSING_TAG, reply):
            return self.context(turns), frame.gap + reply
        # The reply has a thinking block of its own, which the template moved or dropped.
        prompt, tag = self.printed(turns, True), re.match(_OPENING_TAG, reply)
        if tag and tag[0] in frame.asking:
            prompt = prompt[: prompt.rindex(tag[0])]
        return prompt, reply

    def transcript(self, turns: Turns, reply: str) -> tuple[str, str]:
        """The prompt, and all that the template prints after it in the finished conversation."""
        frame, prompt = self.frame(turns), self.printed(turns, True)
        whole = self.printed([*turns, ("assistant", reply)], False)
        for context in (prompt, prompt.removesuffix(frame.asking) + frame.printed.rstrip(" ")):
            if whole.startswith(context):
                return context, whole[len(context) :]
        context, said = self.exchange(turns, reply)
        return context, said + frame.tail

    @cached_property
    def stops(self) -> tuple[str, ...]:
        """Special tokens and texts that show a reply to be over: its end, or the next turn."""
        end, between = self.frame(self.conversation((), _QUESTION)).end, self._between_turns
        closing, found = self._markers.split(end)[0], self._markers.findall(end)[-1:]
        if closing.lstrip(" ").startswith(("<", "\n")):  # A lone bracket may be part of a reply.
            found.append(closing.strip() if "<" in closing else closing.rstrip())
        opening = between.removeprefix(end if between.startswith(end) else closing)
        if first := self._markers.match(opening.lstrip()):
            found.append(first[0])
        else:
            text = self._markers.split(opening)[0].strip()
            # Words such as `Question:` begin a turn only where they begin a line.
            found.append(text if re.match(r"<.+>|\[.+]", text) else f"\n{text}")
        return tuple(filter(str.strip, found))

    def _find_frame(self, earlier: Turns) -> Frame:
        turns = [*earlier, ("user", _QUESTION)]
        prompt = self.printed(turns, True)
        before, reply, tail = self.printed([*turns, ("assistant", _REPLY)], False).partition(_REPLY)
        if not (reply and _QUESTION in prompt and _QUESTION in before):
            raise BadInput(
                f"model.template.chat: the template drops the {'question' if reply else 'answer'}; "
                "it must print the question, then the answer"
            )
        asking, printed = (text.rpartition(_QUESTION)[2] for text in (prompt, before))
        cue = prompt.removeprefix(self.printed(turns, False))
        kept, added = _header(asking, printed, cue)
        lead = added.rstrip(" ")
        return Frame(
            asking, printed, tail, kept + lead, added[len(lead) :], self._end(tail, asking)
        )

    def _end(self, tail: str, asking: str) -> str:
        """The part of `tail` that closes the turn; the rest leads to another or ends them all."""
        between, eos = self._between_turns, self._tokenizer.eos_token
        if not tail.strip():
            # Some templates close every turn but the last. They close the user's in the same way.
            # Others close none, and their models end a reply by opening the user's turn.
            found = self._markers.match(between)
            return (
                found[0]
                if found and (asking.startswith(found[0]) or found[0] in self._ends)
                else eos
            )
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
        text = self._attempt([*_FIRST_EXCHANGE, ("user", _QUESTION)])
        between, question, _ = text.partition(_FIRST_REPLY)[2].partition(_QUESTION)
        return between if question else ""

    @cached_property
    def _prints_system(self) -> bool:
        text = self._attempt([("system", _SYSTEM), ("user", _QUESTION)])
        return _SYSTEM in text and _QUESTION in text

    def _refuse_dropped_turns(self, roles: tuple[str, ...]) -> None:
        turns = [(role, _MARK.format(number)) for number, role in enumerate(roles, 1)]
        shown = set(re.findall(_MARK.format(r"\d+?"), self.printed(turns, True)))
        for number, (role, said) in reversed(list(enumerate(turns, 1))):
            if said not in shown:
                name = "the question" if number == len(turns) else f"an earlier {role} turn"
                raise BadInput(
                    f"model.template.chat: the template drops {name} (turn {number} of "
                    f"{len(turns)}); give one that prints every turn"
                )

    def _attempt(self, turns: Turns) -> str:
        """The prompt, or nothing if the template refuses such turns."""
        try:
            return self.printed(turns, True)
        except BadInput:
            return ""


def _header(asking: str, printed: str, cue: str) -> tuple[str, str]:
    """What stays of the generation prompt's `asking`, and what a finished turn adds to that.

    It may add an empty thinking block. A block that the prompt opens and a finished turn lacks is
    taken out, since a reply does not stand inside it. `cue` is the prompt's own ending.
    """
    for kept in (asking, re.sub(rf"{_OPENING_TAG}\s*\Z", "", asking)):
        if printed.startswith(kept):
            return kept, printed[len(kept) :]
    return asking, printed.rpartition(cue)[2] if cue and cue in printed else ""
