"""A chat's messages, as OpenAI, Anthropic, Gemini, Bedrock and ShareGPT write them.

A field that changes what a model would see or learn is honoured, or refused by name.
"""

import ast
import math
import re
import warnings
from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, model_validator

from trainables.data.columns import column_key, format_names
from trainables.data.readers.json_files import parse_json
from trainables.data.values import Unreadable, build_row

# War and Peace has about three million.
MAX_CHARACTERS = 5_000_000

_ROLES = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "chatgpt", "chatbot", "model", "ai", "bot"),
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words}
# OpenAI's, ShareGPT's and LangChain's.
_SPEAKER = ("role", "from", "type")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TEXT_PARTS = ("text", "input_text", "output_text")
# Whether a reply is learnt: OpenAI's, Axolotl's two, and ms-swift's.
_FLAGS = ("weight", "train", "training", "loss")
_UNSUPPORTED = (
    *("name", "refusal", "recipient", "prefix", "audio", "image", "images"),
    *("tool_calls", "tool_call_id", "tools", "function_call", "functions", "ipython"),
    *("reasoning", "reasoning_content", "reasoning_details", "thinking", "thought"),
    *("train_detail", "training_detail", "loss_scale", "masked"),
)


def _normalize_text(value: Any) -> Any:
    """Make a value the same text in every file format. pandas writes a missing one as NaN."""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return "" if is_empty(value) else str(value)
    if not isinstance(value, str):
        return value
    if len(value) > MAX_CHARACTERS:
        raise ValueError(f"over {MAX_CHARACTERS:,} characters; split it into several rows")
    if _SURROGATE.search(value):
        raise ValueError("it has half a character, such as JSON's \\ud83d alone; remove that")
    return value.replace("\r\n", "\n").strip()


AnyText = Annotated[str, BeforeValidator(_normalize_text)]
Text = Annotated[str, Field(pattern=r"\S"), BeforeValidator(_normalize_text)]


def is_empty(value: Any) -> bool:
    """Whether a value is one that tables put where a row lacks the field."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or value in ([], {}) or (isinstance(value, float) and math.isnan(value))


def parse_cell(value: Any) -> Any:
    """A list or mapping that a table holds as JSON, or as pandas prints it; or else `value`."""
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return value
    text = _normalize_text(value)
    for parse in (parse_json, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return value


def refuse_fields(fields: dict[str, Any], names: Iterable[str]) -> None:
    for name in names:
        if name in fields and not is_empty(fields[name]) and fields[name] is not False:
            raise ValueError(
                f"'{name}' is not supported, and leaving it out would change the chat; "
                "write it into the messages' text as the model saw it, or remove it"
            )


def text_of(content: Any) -> Any:
    """Content is text, or parts, which are joined as they are."""
    if not isinstance(content, list | dict):
        return content
    return "".join(map(_part_text, content if isinstance(content, list) else [content]))


def _part_text(part: Any) -> str:
    if isinstance(part, str):
        return part
    if not isinstance(part, dict):
        raise ValueError("a part of the content must be text, or an object with 'text'")
    fields = {key: value for key, value in part.items() if value is not None}
    refuse_fields(fields, ["thought"])
    if fields.keys() == {"cachePoint"}:  # Bedrock's, which the model does not see.
        return ""
    text, part_type = fields.get("text"), fields.get("type", "text")
    if isinstance(text, Unreadable):
        raise ValueError(f"a part's 'text': {text.cause}")
    if part_type in _TEXT_PARTS and type(text) is not bool and isinstance(text, str | int | float):
        return str(text)
    name = format_names(fields if part_type in _TEXT_PARTS else [str(part_type)])
    raise ValueError(f"the content has a part '{name}', but only text is supported; remove it")


class Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: Annotated[AnyText, BeforeValidator(text_of)] = Field(
        default="", validation_alias=AliasChoices("content", "value", "parts", "text")
    )
    is_learnt: bool = True
    """False for a reply that is only there as context."""

    @model_validator(mode="before")
    @classmethod
    def _normalize_fields(cls, message: Any) -> Any:
        if not isinstance(message, dict):
            return message
        fields = build_row((column_key(str(k)), v) for k, v in message.items() if not is_empty(v))
        refuse_fields(fields, _UNSUPPORTED)
        if fields.get("channel", "final") != "final":
            refuse_fields(fields, ["channel"])
        word = next((fields[name] for name in _SPEAKER if name in fields), None)
        if not isinstance(word, str):
            return fields  # Validation names the fault.
        if not (role := _ROLE_OF.get(word.strip().lower())):
            raise ValueError(
                f"the role '{format_names([word])}' is not supported; use system, user or assistant"
            )
        flags = {name: fields[name] for name in _FLAGS if name in fields}
        for name, value in flags.items():
            if value not in (0, 1) or (value and role != "assistant"):
                raise ValueError(f"'{name}' must be 0 or false, or for a reply also 1 or true")
        return fields | {"role": role, "is_learnt": all(flags.values())}

    @model_validator(mode="after")
    def _says_something(self) -> "Message":
        if not self.content and self.role != "system":
            raise ValueError("the message's content is empty; fill it or remove the row")
        return self
