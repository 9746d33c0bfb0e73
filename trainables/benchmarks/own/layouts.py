"""Which kind of row a set holds, and in which columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from search_spaces.errors import BadInput
from trainables.benchmarks.own.kinds import (
    Dialogue,
    Instruction,
    Kind,
    Pair,
    Passage,
    PromptedDialogue,
    Response,
)
from trainables.benchmarks.own.messages import out_of_a_cell
from trainables.data.columns import Located, column_key, listed
from trainables.data.rows import Columns, required_columns

ADVICE = "Name other columns in benchmark.columns, such as {question: q, answer: reply}"


@dataclass(frozen=True)
class Layout:
    kind: Kind
    columns: Columns
    rank: int = 0
    """A layout gives way to those of a lower rank, so that our own names come first."""

    @property
    def required(self) -> list[str]:
        return required_columns(self.kind, self.columns)


# Those of TRL and Bedrock, Alpaca, Dolly, ms-swift, ShareGPT and Gemini.
_COMMON = (
    Layout(Pair, {"question": "prompt", "answer": "completion"}, 1),
    Layout(Pair, {"question": "prompt", "answer": "response"}, 1),
    Layout(Pair, {"question": "instruction", "answer": "output"}, 1),
    Layout(Pair, {"question": "instruction", "answer": "response"}, 1),
    Layout(Pair, {"question": "query", "answer": "response"}, 1),
    Layout(Pair, {"question": "question", "answer": "response"}, 1),
    Layout(Dialogue, {"messages": "conversations"}, 1),
    Layout(Dialogue, {"messages": "conversation"}, 1),
    Layout(Dialogue, {"messages": "contents"}, 1),
    Layout(Pair, {"question": "input", "answer": "output"}, 2),
)


def layouts_for(columns: Columns) -> list[Layout]:
    """Those that a set may have, given the user's `benchmark.columns`."""
    kinds: tuple[Kind, ...] = (Pair, Dialogue, Passage)
    if not columns:
        return [*(Layout(kind, {}) for kind in kinds), *_COMMON]
    # A misspelt name must not fall back on another kind's column.
    return [Layout(kind, columns) for kind in kinds if columns.keys() & kind.model_fields.keys()]


def layout_of(first: Located, layouts: Sequence[Layout], source: str) -> Layout:
    """By the set's first row."""
    place, row = first
    if not isinstance(row, dict):
        return layouts[0]  # Validation names the fault.
    values = {column_key(name): value for name, value in row.items()}
    fitting = [each for each in layouts if values.keys() >= set(each.required)]
    if not fitting:
        needed = ", or ".join(" and ".join(each.required) for each in layouts if not each.rank)
        raise BadInput(
            f"{source}, {place}: a row needs {needed}, and this has {listed(row)}. {ADVICE}"
        )
    rank = min(each.rank for each in fitting)
    layout, *others = (each for each in fitting if each.rank == rank)
    if others:
        named = (f"{each.kind.title} ({', '.join(each.required)})" for each in (layout, *others))
        raise BadInput(
            f"{source} could be {' or '.join(named)}; choose in "
            "benchmark.columns, such as {question: question} or {text: text}"
        )
    if layout.kind is not Pair:
        return layout
    question, answer = layout.required
    if _is_a_chat(values[question]) and _is_a_chat(values[answer]):
        return Layout(PromptedDialogue, layout.columns)
    if question == "instruction" and answer not in ("input", "context"):
        return Layout(Instruction, layout.columns)
    if (question, answer) == ("input", "output"):
        return Layout(Response, layout.columns)
    return layout


def _is_a_chat(value: Any) -> bool:
    try:
        found = out_of_a_cell(value)
    except ValueError:
        return False  # Too long, as validation will say.
    return isinstance(found, list) and any(isinstance(e, dict) and "role" in e for e in found)
