"""Answers that ran on past their end, since version 1 stopped only at end-of-text tokens."""

import re
from collections.abc import Iterator
from typing import Any

from search_spaces.settings import PlugIn
from trainables.modeling.chat import Chat
from trainables.modeling.loading import load_end_tokens, load_tokenizer
from trainables.rescoring.stored import StoredCell

SAMPLING_METHODS = (
    *("sleep", "full_sleep", "seal", "inca", "cartridges"),
    *("grpo", "opsd", "opsd_expansion", "math_sleep"),
)
"""Those that learn from what the model writes, and do not store all of it."""

# What is left of a turn's header in text that was decoded without its special tokens.
_HEADER = r"(?:user|assistant|model|system)(?:\n|$)"


def changed(stored: StoredCell) -> str | None:
    if not generates(stored):
        return None
    for source in stored.models:
        chat = Chat(load_tokenizer(source), stored.cell.settings.model.template)
        added = chat.stop_ids - {chat.tokenizer.eos_token_id, *load_end_tokens(source)}
        if not (added or chat.stop_texts):
            continue
        headed = re.search(_HEADER, chat.decode(chat.prompt("?")))
        leaves_no_trace = added and (not headed or not added.isdisjoint(chat.end_of_turn))
        if leaves_no_trace or _has_unstored_text(stored):
            return "answers may have run on into the next turn"
        # Answers are stored stripped, so one that was empty begins with the next turn.
        traces = [f"{re.escape(s)}|^{re.escape(s.lstrip())}" for s in chat.stop_texts]
        trace = re.compile("|".join(traces + [_HEADER] * bool(added)))
        if any(trace.search(text) for text in _answers(stored)):
            return "answers ran on into the next turn"
    return None


def generates(stored: StoredCell) -> bool:
    """Whether any result rests on text that the model wrote."""
    # A classifier's own answer only spares it some scoring.
    classifies = stored.cell.settings.benchmark.name in ("clinc", "banking", "dbpedia")
    listed = not classifies and stored.benchmark.test_questions()
    return bool(listed) or _has_unstored_text(stored) or any(True for _ in _answers(stored))


def _has_unstored_text(stored: StoredCell) -> bool:
    settings = stored.cell.settings
    if stored.benchmark.needs_samples or settings.method.name in SAMPLING_METHODS:
        return True
    # ARC stores the grid that it read, wherever in the reply that was.
    return settings.benchmark.name == "arc" and any(_answers(stored))


def _answers(stored: StoredCell) -> Iterator[str]:
    """A plug-in may store what the model said under any name."""
    is_plugin = isinstance(stored.cell.settings.benchmark, PlugIn)
    for row in stored.examples():
        names = row.keys() - {"split"} if is_plugin else ("generation", "answers")
        yield from _texts([row.get(name) for name in names])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
