"""The switch between open-book and closed-book questions, which several benchmarks have."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from search_spaces.schema.components import Component


class ContextSettings(Component):
    """Whether the model can still read what it has learned, when it is asked about it."""

    context: Literal["closed", "open"] = "closed"
    """`closed` asks each question alone. `open` first gives Original and every trained model the
    newest of the rows learned, as `in_context` does."""
    context_tokens: PositiveInt | None = None
    """With `context: open`, the most tokens of those rows. They never take the last quarter of the
    model's window, or its last 1024 tokens if those are fewer."""

    @property
    def open_book(self) -> bool:
        return self.context == "open"

    @model_validator(mode="after")
    def _limits_only_an_open_book(self) -> Self:
        if self.context_tokens and not self.open_book:
            raise ValueError("context_tokens needs `context: open`; set that, or remove the limit")
        return self
