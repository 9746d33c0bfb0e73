"""Answers that ran on past their end, since version 1 stopped only at end-of-text tokens."""

import re
from collections.abc import Iterator

from search_spaces.schema.components import PlugIn
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.loading.pretrained import load_end_tokens, load_tokenizer
from trainables.rescoring.stored_cell import StoredCell
from trainables.runtime.quote_detection import nested_strings

SAMPLING_METHODS = (
    *("sleep", "full_sleep", "seal", "inca", "cartridges"),
    *("grpo", "opsd", "opsd_expansion", "math_sleep"),
)
"""Those that learn from what the model writes, and do not store all of it."""

# What is left of a turn's header in text that was decoded without its special tokens.
_HEADER = r"(?:user|assistant|model|system)(?:\n|$)"


def find_change(stored: StoredCell) -> str | None:
    if not generates(stored):
        return None
    for source in stored.models:
        chat = ChatEncoder(load_tokenizer(source), stored.cell.settings.model.template)
        added = chat.stop_ids - {chat.tokenizer.eos_token_id, *load_end_tokens(source)}
        if not (added or chat.stop_texts):
            continue
        has_header = re.search(_HEADER, chat.decode(chat.prompt("?")))
        leaves_no_trace = added and (not has_header or not added.isdisjoint(chat.end_of_turn))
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
    questions = not classifies and stored.benchmark.test_questions()
    return bool(questions) or _has_unstored_text(stored) or any(True for _ in _answers(stored))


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
        yield from nested_strings([row.get(name) for name in names])
