"""The `model` section: which weights a sweep starts from, and how text is put to them."""

import json
from typing import Any, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from search_spaces.settings import OptionalText, Settings

TINY_RANDOM = "tiny-random"

# Parameters of transformers' `apply_chat_template`, and what it gives every template.
_RESERVED = {"messages", "conversation", "conversations", "chat_template", "add_generation_prompt"}
_RESERVED |= {"continue_final_message", "tokenize", "return_assistant_tokens_mask", "date_string"}


class Template(Settings):
    """How a question and its answer become tokens."""

    chat: str = "auto"
    """`auto` (the tokenizer's template, or `plain` if it has none), `plain`, or Jinja text."""
    system_prompt: OptionalText = "You are a helpful assistant."
    """Null gives no system message."""
    date: str = "10 Apr 2025"
    """What templates that print today's date print instead."""
    arguments: dict[str, JsonValue] = Field(default={})
    """The template's own variables, such as `{enable_thinking: false}`."""

    def __hash__(self) -> int:
        return hash(json.dumps(self.model_dump(), sort_keys=True))

    @field_validator("arguments")
    @classmethod
    def _are_the_templates_own(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(_RESERVED & arguments.keys()):
            raise ValueError(f"the sweep sets `{taken[0]}` itself; remove it")
        if not isinstance(arguments.get("enable_thinking", False), bool):
            raise ValueError("enable_thinking must be true or false, without quotes")
        return arguments

    @field_validator("chat")
    @classmethod
    def _is_a_template(cls, chat: str) -> str:
        if chat not in ("auto", "plain") and "messages" not in chat:
            raise ValueError("give `auto`, `plain`, or a Jinja template that reads `messages`")
        return chat


class ReferenceTraining(Settings):
    """How Original and Retrain are fine-tuned from `base`: all weights, with AdamW."""

    lr: PositiveFloat = 1e-5
    epochs: PositiveInt = 5
    batch_size: PositiveInt = 32
    weight_decay: NonNegativeFloat = 0.01


class Model(Settings):
    """Each model is a hub id, a folder, or `tiny-random`."""

    original: str | None = None
    """The model to unlearn from."""
    retrain: str | None = None
    """The oracle, which never saw the forget set."""
    base: str | None = None
    """Fine-tuned into whichever of the two is not given."""
    finetune: ReferenceTraining = ReferenceTraining()
    template: Template = Template()

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if not (self.original or self.base):
            raise ValueError("give `original` and `retrain`, or a `base` to fine-tune both from")
        return self
