"""Rows whose scores, gradients or answers depended on the other rows of their batch."""

from collections.abc import Iterator

from search_spaces.settings import PlugIn
from trainables.interfaces import Example, Rolling
from trainables.modeling.chat import Chat
from trainables.modeling.limits import Limits
from trainables.modeling.loading import load_outline, load_tokenizer
from trainables.modeling.pieces import token_pieces
from trainables.rescoring.answer_ends import SAMPLING_METHODS, generates
from trainables.rescoring.stored import StoredCell

# Only weights can be tried, so these are the types that `find_shortcuts` rejected in tiny models.
_NOT_PADDED = ("cpmant", "prophetnet")
_NOT_DECODED_TOGETHER = (
    *("bart", "bigbird_pegasus", "blenderbot", "blenderbot-small", "camembert", "data2vec-text"),
    *("marian", "mbart", "mvp", "pegasus", "plbart", "recurrent_gemma", "roberta", "roformer"),
    *("roberta-prelayernorm", "rwkv", "trocr", "xlm-roberta", "xlm-roberta-xl", "xlnet", "xlstm"),
    "xmod",
)
# These cut all of a step's samples where the longest prompt filled the window.
_SHARED_ROOM = ("sleep", "full_sleep", "grpo", "opsd", "opsd_expansion", "math_sleep")


def changed(stored: StoredCell) -> str | None:
    settings = stored.cell.settings
    for source in stored.models:
        config = load_outline(source).config
        kind, limits = config.get_text_config().model_type, Limits.of(config)
        decodes = generates(stored) or settings.downstream.lm_eval
        if kind in _NOT_PADDED or (kind in _NOT_DECODED_TOGETHER and decodes):
            return "rows were padded for an architecture that must read them one at a time"
        change = min(filter(None, (limits.short, limits.batched)), default=None)
        window = limits.window if settings.method.name in _SHARED_ROOM else None
        if not (change or window):
            continue
        chat = Chat(load_tokenizer(source), settings.model.template)
        longest = max(_lengths(stored, chat, limits.window), default=0)
        if change and (longest > change or _has_unlisted_rows(stored)):
            return f"rows of over {change} tokens may have changed the others of their batch"
        # A teacher's prompt holds the row, and a sample may continue part of another.
        if window and 2 * (longest + _sample_tokens(stored)) > window:
            return "samples may have been cut where a longer prompt of their batch met the window"
    return None


def _lengths(stored: StoredCell, chat: Chat, window: int | None) -> Iterator[int]:
    benchmark = stored.benchmark
    rows: set[Example] = set(benchmark.test_examples())
    for episode in benchmark.episodes():
        rows.update(episode.learn, episode.forget, episode.retain)
    for role, reference in stored.cell.references.items():
        rows.update(benchmark.reference_rows(role) if reference.model.built_by else ())
    for row in rows:
        longest = max(len(piece.ids) for piece in token_pieces(row, chat, window))
        yield min(longest, row.window or longest) if isinstance(row, Rolling) else longest
    for question, most in benchmark.test_questions():
        yield len(chat.prompt(question)) + most


def _has_unlisted_rows(stored: StoredCell) -> bool:
    """Whether the model read text whose length nothing states beforehand."""
    settings = stored.cell.settings
    return bool(
        isinstance(settings.benchmark, PlugIn)
        or settings.benchmark.name in ("topics", "mathematics")
        or settings.method.name in (*SAMPLING_METHODS, "in_context")
        or settings.method.arguments.get("guard")
        or settings.downstream.long_context
        or settings.downstream.lm_eval
    )


def _sample_tokens(stored: StoredCell) -> int:
    arguments = stored.cell.settings.method.arguments
    parts = (arguments, *(part for part in arguments.values() if isinstance(part, dict)))
    return max(part.get("max_new_tokens") or 0 for part in parts)
