"""The kinds of row, and the examples that each gives."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from trainables.benchmarks.own.messages import (
    AnyText,
    Message,
    Text,
    is_empty,
    out_of_a_cell,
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


def _system_text(given: Any) -> Any:
    """It is text, parts, or Gemini's message of parts. Other JSON in a text is the prompt's own."""
    found = out_of_a_cell(given)
    if isinstance(found, dict) and "parts" in found:
        return text_of(found["parts"])
    are_parts = isinstance(found, list) and all(isinstance(e, dict) and "text" in e for e in found)
    return text_of(found if are_parts else given)


class Passage(BaseModel):
    title: ClassVar[str] = "plain text"
    text: Text

    def examples(self, max_tokens: int) -> list[Example]:
        return [Document("", self.text, max_tokens)]


class _Spoken(BaseModel):
    """A row of turns, which may have a system prompt beside them."""

    system_names: ClassVar[tuple[str, ...]] = _SYSTEM
    unsupported: ClassVar[tuple[str, ...]] = ()
    system: AnyText = ""

    def spoken(self) -> list[Turn]:
        """Its turns, with any system message that is among them."""
        raise NotImplementedError

    def examples(self, max_tokens: int) -> list[Example]:
        """One for each reply, since what is to be forgotten need not be in the last."""
        turns = self._turns()
        said = tuple((role, text) for role, text, _ in turns)
        return [
            Conversation(said[i - 1][1], text, said[: i - 1])
            if i > 1
            else Example(said[0][1], text)
            for i, (role, text, is_learnt) in enumerate(turns)
            if role == "assistant" and is_learnt
        ]

    def _turns(self) -> list[Turn]:
        turns = [turn for turn in self.spoken() if turn[1]]  # An empty system message is none.
        if not self.system:
            return turns
        if turns and turns[0][0] == "system" and turns.pop(0)[1] != self.system:
            raise ValueError("'system' differs from the chat's own system message; keep one")
        return [("system", self.system, False), *turns]

    @model_validator(mode="before")
    @classmethod
    def _with_its_frame(cls, row: dict[str, Any]) -> dict[str, Any]:
        attached = {name: out_of_a_cell(row[name]) for name in _ATTACHMENTS if name in row}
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
        spoken = roles[1:] if roles[:1] == ["system"] else roles
        if not spoken or spoken != ["user", "assistant"] * (len(spoken) // 2):
            raise ValueError(
                "after any system message, user and assistant must take turns, and the assistant "
                f"end; this chat has {', '.join(roles[:8]) or 'none'}{', …' * (len(roles) > 8)}"
            )
        if not any(role == "assistant" and is_learnt for role, _, is_learnt in turns):
            raise ValueError("every reply has weight 0, or is marked not to train; remove the row")
        return self


def _earlier_pairs(given: Any) -> Any:
    """Other text under the name `history` is a column like any other."""
    if isinstance(given, str) and not given.lstrip().startswith(("[[", "[(", "[{", "[]", "[\n")):
        return []
    return [] if is_empty(given) else out_of_a_cell(given)


class Pair(_Spoken):
    title: ClassVar[str] = "question-answer pairs"
    question: Text
    answer: Text
    history: Annotated[Sequence[tuple[Text, Text]], BeforeValidator(_earlier_pairs)] = ()

    @property
    def asked(self) -> str:
        return self.question

    def spoken(self) -> list[Turn]:
        pairs = (*self.history, (self.asked, self.answer))
        return [turn for q, a in pairs for turn in (("user", q, False), ("assistant", a, True))]


class Instruction(Pair):
    """A pair whose question goes on in Alpaca's `input`, or Dolly's `context`."""

    input: AnyText | None = None
    context: AnyText | None = None

    @property
    def asked(self) -> str:
        return "\n".join(filter(None, (self.question, self.input, self.context)))


class Response(Pair):
    """A pair in the words of OpenAI's Responses API, whose `instructions` are a system prompt."""

    system_names: ClassVar[tuple[str, ...]] = (*_SYSTEM, "instructions")


def _messages(given: Any) -> Any:
    if isinstance(found := out_of_a_cell(given), str):
        raise ValueError("not a JSON list of messages")
    return found


Messages = Annotated[list[Message], Field(fail_fast=True), BeforeValidator(_messages)]


class _Chat(_Spoken):
    title: ClassVar[str] = "chats"
    system_names: ClassVar[tuple[str, ...]] = (*_SYSTEM, "instructions", "preamble")
    unsupported: ClassVar[tuple[str, ...]] = _OF_CHATS


class Dialogue(_Chat):
    messages: Messages

    def spoken(self) -> list[Turn]:
        return [(each.role, each.content, each.is_learnt) for each in self.messages]


class PromptedDialogue(_Chat):
    """TRL's `prompt` and `completion` as lists of messages. Only the completion is learnt."""

    question: Messages
    answer: Messages

    def spoken(self) -> list[Turn]:
        prompt: list[Turn] = [(each.role, each.content, False) for each in self.question]
        return prompt + [(each.role, each.content, each.is_learnt) for each in self.answer]


Kind = type[Pair | Dialogue | PromptedDialogue | Passage]
