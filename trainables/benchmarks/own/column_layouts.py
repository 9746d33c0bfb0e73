"""Detecting which type of row a set holds, and in which columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from search_spaces.errors import BadInput
from trainables.benchmarks.own.messages import parse_cell
from trainables.benchmarks.own.row_types import (
    Dialogue,
    Instruction,
    Pair,
    Passage,
    PromptedDialogue,
    Response,
    RowType,
)
from trainables.data.columns import LocatedRow, column_key, format_names
from trainables.data.rows import Columns, required_columns

ADVICE = "Name other columns in benchmark.columns, such as {question: q, answer: reply}"


@dataclass(frozen=True)
class ColumnLayout:
    row_type: RowType
    columns: Columns
    rank: int = 0
    """A layout gives way to those of a lower rank, so that our own names come first."""

    @property
    def required(self) -> list[str]:
        return required_columns(self.row_type, self.columns)


_BASIC: tuple[RowType, ...] = (Pair, Dialogue, Passage)
# The columns of TRL and Bedrock, Alpaca, Dolly, ms-swift, ShareGPT and Gemini.
_COMMON = (
    ColumnLayout(Pair, {"question": "prompt", "answer": "completion"}, 1),
    ColumnLayout(Pair, {"question": "prompt", "answer": "response"}, 1),
    ColumnLayout(Pair, {"question": "instruction", "answer": "output"}, 1),
    ColumnLayout(Pair, {"question": "instruction", "answer": "response"}, 1),
    ColumnLayout(Pair, {"question": "query", "answer": "response"}, 1),
    ColumnLayout(Pair, {"question": "question", "answer": "response"}, 1),
    ColumnLayout(Dialogue, {"messages": "conversations"}, 1),
    ColumnLayout(Dialogue, {"messages": "conversation"}, 1),
    ColumnLayout(Dialogue, {"messages": "contents"}, 1),
    ColumnLayout(Pair, {"question": "input", "answer": "output"}, 2),
)


def candidate_layouts(columns: Columns) -> list[ColumnLayout]:
    """The layouts that a set may have, given the user's `benchmark.columns`."""
    if not columns:
        return [*(ColumnLayout(cls, {}) for cls in _BASIC), *_COMMON]
    # A misspelt name must not fall back on another row type's column.
    return [ColumnLayout(cls, columns) for cls in _BASIC if columns.keys() & cls.model_fields]


def detect_layout(first: LocatedRow, layouts: Sequence[ColumnLayout], source: str) -> ColumnLayout:
    """The layout whose columns the set's first row has. An ambiguous row is refused."""
    place, row = first
    if not isinstance(row, dict):
        return layouts[0]  # Validation names the fault.
    values = {column_key(name): value for name, value in row.items()}
    fitting = [option for option in layouts if values.keys() >= set(option.required)]
    if not fitting:
        basic = (" and ".join(option.required) for option in layouts if not option.rank)
        needed, present = ", or ".join(basic), format_names(row)
        raise BadInput(f"{source}, {place}: a row needs {needed}, and this has {present}. {ADVICE}")
    rank = min(option.rank for option in fitting)
    layout, *others = (option for option in fitting if option.rank == rank)
    if others:
        named = (f"{o.row_type.title} ({', '.join(o.required)})" for o in (layout, *others))
        raise BadInput(
            f"{source} could be {' or '.join(named)}; choose in "
            "benchmark.columns, such as {question: question} or {text: text}"
        )
    if layout.row_type is not Pair:
        return layout
    question, answer = layout.required
    if _is_a_chat(values[question]) and _is_a_chat(values[answer]):
        return ColumnLayout(PromptedDialogue, layout.columns)
    if question == "instruction" and answer not in ("input", "context"):
        return ColumnLayout(Instruction, layout.columns)
    if (question, answer) == ("input", "output"):
        return ColumnLayout(Response, layout.columns)
    return layout


def _is_a_chat(value: Any) -> bool:
    try:
        parsed = parse_cell(value)
    except ValueError:
        return False  # Too long, as validation will say.
    return isinstance(parsed, list) and any(isinstance(e, dict) and "role" in e for e in parsed)
