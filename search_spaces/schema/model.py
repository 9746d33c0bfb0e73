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

from search_spaces.paths import DataPath, ModelLocation
from search_spaces.schema.settings import OptionalText, Settings

TINY_RANDOM, TINY_WORDS = TINY_MODELS = "tiny-random", "tiny-words"

# Parameters of transformers' `apply_chat_template`, and what it gives every template.
_RESERVED = {"messages", "conversation", "conversations", "chat_template", "add_generation_prompt"}
_RESERVED |= {"continue_final_message", "tokenize", "return_assistant_tokens_mask", "date_string"}


class Template(Settings):
    """How a question and its answer become tokens."""

    chat: str = "auto"
    """The chat template: `auto` for the tokenizer's (or `plain` if it has none), `plain`, or Jinja
    text."""
    system_prompt: OptionalText = "You are a helpful assistant."
    """The system message of every chat. Null gives no system message."""
    date: str = "10 Apr 2025"
    """Some templates print today's date. They print this instead, so that scores stay the same from
    day to day."""
    arguments: dict[str, JsonValue] = Field(default={})
    """Further variables of the chat template, such as `{enable_thinking: false}`."""

    def __hash__(self) -> int:
        return hash(json.dumps(self.model_dump(), sort_keys=True))

    @field_validator("arguments")
    @classmethod
    def _check_arguments(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(_RESERVED & arguments.keys()):
            raise ValueError(f"the sweep sets `{taken[0]}` itself; remove it")
        if not isinstance(arguments.get("enable_thinking", False), bool):
            raise ValueError("enable_thinking must be true or false, without quotes")
        return arguments

    @field_validator("chat")
    @classmethod
    def _check_chat(cls, chat: str) -> str:
        if chat not in ("auto", "plain") and "messages" not in chat:
            raise ValueError("give `auto`, `plain`, or a Jinja template that reads `messages`")
        return chat


class ReferenceTraining(Settings):
    """How Original and Retrain are fine-tuned from `base`: all weights, with AdamW."""

    lr: PositiveFloat = 1e-5
    """The learning rate."""
    epochs: PositiveInt = 5
    """Passes over the benchmark's rows."""
    batch_size: PositiveInt = 32
    """Rows in one optimizer step."""
    weight_decay: NonNegativeFloat = 0.01
    """AdamW's weight decay."""


class Model(Settings):
    """The models that a sweep starts from. Each is a hub id, a folder, `tiny-random` or
    `tiny-words`."""

    # The weights are compared instead, by their hashes.
    may_change_on_resume = ("original", "retrain", "retrain_logs", "base")

    original: ModelLocation | None = None
    """Original: the model that every trial starts from."""
    retrain: ModelLocation | None = None
    """Retrain: a model that never saw the forget set, which unlearning is compared with."""
    retrain_logs: DataPath | None = None
    """In place of `retrain`, that model's `TOFU_EVAL.json` or `MUSE_EVAL.json` from OpenUnlearning.
    Its scores are imported, and no task runs on Retrain."""
    base: ModelLocation | None = None
    """A model to fine-tune into Original and Retrain, where those are not given."""
    finetune: ReferenceTraining = ReferenceTraining()
    template: Template = Template()

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if not (self.original or self.base):
            raise ValueError("give `original` and `retrain`, or a `base` to fine-tune both from")
        if self.retrain_logs and (self.retrain or self.base):
            other = "retrain" if self.retrain else "base"
            raise ValueError(f"`retrain_logs` goes with `original` alone; set `{other}` to null")
        return self
