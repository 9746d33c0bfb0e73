"""The types of row that a user may give (text, pairs and chats), and the examples of each."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from trainables.benchmarks.own.messages import (
    AnyText,
    Message,
    Text,
    is_empty,
    parse_cell,
    refuse_fields,
    text_of,
)
from trainables.interfaces import Conversation, Document, Example

MAX_MESSAGES = 1_000
# A pair or chat must fit the model's window, while plain text is taken in pieces.
MAX_CHAT_CHARACTERS = 1_000_000

# The names under which a row may give its system prompt, beside its turns.
_SYSTEM = ("system", "system_prompt", "system_message", "system_instruction", "systeminstruction")
_ATTACHMENTS = (
    *("tools", "functions", "tool_config", "toolconfig", "documents", "chat_template_kwargs"),
    *("images", "videos", "audios"),
)
# A table of questions may well have a column of such a name for its own ends. A chat does not.
_OF_CHATS = ("image", "video", "audio", "reasoning_content", "thinking", "cachedcontent")

# A turn's role, its text, and whether it is learnt.
Turn = tuple[str, str, bool]


def _system_text(value: Any) -> Any:
    """A system prompt given as text, parts, or Gemini's message of parts. Other JSON stays text."""
    cell = parse_cell(value)
    if isinstance(cell, dict) and "parts" in cell:
        return text_of(cell["parts"])
    are_parts = isinstance(cell, list) and all(isinstance(p, dict) and "text" in p for p in cell)
    return text_of(cell if are_parts else value)


class Passage(BaseModel):
    title: ClassVar[str] = "plain text"
    text: Text

    def examples(self, max_tokens: int) -> list[Example]:
        return [Document("", self.text, max_tokens)]


class _TurnsRow(BaseModel):
    """A row of turns, which may have a system prompt beside them."""

    system_names: ClassVar[tuple[str, ...]] = _SYSTEM
    unsupported: ClassVar[tuple[str, ...]] = ()
    system: AnyText = ""

    def raw_turns(self) -> list[Turn]:
        """Its turns, with any system message that is among them."""
        raise NotImplementedError

    def examples(self, max_tokens: int) -> list[Example]:
        """An example for each reply, since what is to be forgotten need not be in the last."""
        turns = self._turns()
        history = tuple((role, text) for role, text, _ in turns)
        return [
            Conversation(history[i - 1][1], text, history[: i - 1])
            if i > 1
            else Example(history[0][1], text)
            for i, (role, text, is_learnt) in enumerate(turns)
            if role == "assistant" and is_learnt
        ]

    def _turns(self) -> list[Turn]:
        turns = [turn for turn in self.raw_turns() if turn[1]]  # An empty system message is none.
        if not self.system:
            return turns
        if turns and turns[0][0] == "system" and turns.pop(0)[1] != self.system:
            raise ValueError("'system' differs from the chat's own system message; keep one")
        return [("system", self.system, False), *turns]

    @model_validator(mode="before")
    @classmethod
    def _extract_system_prompt(cls, row: dict[str, Any]) -> dict[str, Any]:
        attached = {name: parse_cell(row[name]) for name in _ATTACHMENTS if name in row}
        refuse_fields(attached, [k for k, v in attached.items() if isinstance(v, list | dict)])
        refuse_fields(row, cls.unsupported)
        if row.get("kto_tag") is False or ("completion" in row and row.get("label") is False):
            name = "kto_tag" if "kto_tag" in row else "label"
            raise ValueError(f"'{name}' marks the reply as unwanted; remove the row or the column")
        names = [name for name in cls.system_names if name in row and not is_empty(row[name])]
        if any(row[name] != row[names[0]] for name in names):
            raise ValueError(f"{' and '.join(names)} each give a system prompt; keep one")
        return row | {"system": _system_text(row[names[0]]) if names else ""}

    @model_validator(mode="after")
    def _takes_turns(self) -> Self:
        turns = self._turns()
        if len(turns) > MAX_MESSAGES:
            raise ValueError(f"over {MAX_MESSAGES:,} messages; split the chat")
        if sum(len(text) for _, text, _ in turns) > MAX_CHAT_CHARACTERS:
            raise ValueError(
                f"over {MAX_CHAT_CHARACTERS:,} characters; shorten it, or give it as plain text"
            )
        roles = [role for role, _, _ in turns]
        speakers = roles[1:] if roles[:1] == ["system"] else roles
        if not speakers or speakers != ["user", "assistant"] * (len(speakers) // 2):
            raise ValueError(
                "after any system message, user and assistant must take turns, and the assistant "
                f"end; this chat has {', '.join(roles[:8]) or 'none'}{', …' * (len(roles) > 8)}"
            )
        if not any(role == "assistant" and is_learnt for role, _, is_learnt in turns):
            raise ValueError("every reply has weight 0, or is marked not to train; remove the row")
        return self


def _earlier_pairs(value: Any) -> Any:
    """The earlier turns in the column `history`. Text that is no list of pairs is ignored."""
    if isinstance(value, str) and not value.lstrip().startswith(("[[", "[(", "[{", "[]", "[\n")):
        return []
    return [] if is_empty(value) else parse_cell(value)


class Pair(_TurnsRow):
    title: ClassVar[str] = "question-answer pairs"
    question: Text
    answer: Text
    history: Annotated[Sequence[tuple[Text, Text]], BeforeValidator(_earlier_pairs)] = ()

    @property
    def full_question(self) -> str:
        return self.question

    def raw_turns(self) -> list[Turn]:
        pairs = (*self.history, (self.full_question, self.answer))
        return [turn for q, a in pairs for turn in (("user", q, False), ("assistant", a, True))]


class Instruction(Pair):
    """A pair whose question goes on in Alpaca's `input`, or Dolly's `context`."""

    input: AnyText | None = None
    context: AnyText | None = None

    @property
    def full_question(self) -> str:
        return "\n".join(filter(None, (self.question, self.input, self.context)))


class Response(Pair):
    """A pair in the words of OpenAI's Responses API, whose `instructions` are a system prompt."""

    system_names: ClassVar[tuple[str, ...]] = (*_SYSTEM, "instructions")


def _messages(value: Any) -> Any:
    if isinstance(parsed := parse_cell(value), str):
        raise ValueError("not a JSON list of messages")
    return parsed


Messages = Annotated[list[Message], Field(fail_fast=True), BeforeValidator(_messages)]


class _Chat(_TurnsRow):
    title: ClassVar[str] = "chats"
    system_names: ClassVar[tuple[str, ...]] = (*_SYSTEM, "instructions", "preamble")
    unsupported: ClassVar[tuple[str, ...]] = _OF_CHATS


class Dialogue(_Chat):
    messages: Messages

    def raw_turns(self) -> list[Turn]:
        return [(m.role, m.content, m.is_learnt) for m in self.messages]


class PromptedDialogue(_Chat):
    """TRL's `prompt` and `completion` as lists of messages. Only the completion is learnt."""

    question: Messages
    answer: Messages

    def raw_turns(self) -> list[Turn]:
        prompt: list[Turn] = [(m.role, m.content, False) for m in self.question]
        return prompt + [(m.role, m.content, m.is_learnt) for m in self.answer]


RowType = type[Pair | Dialogue | PromptedDialogue | Passage]
