"""Rows whose scores, gradients or answers depended on the other rows of their batch."""

from collections.abc import Iterator

from search_spaces.schema.components import PlugIn
from trainables.interfaces import Rolling
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.forward.limits import LengthLimits
from trainables.modeling.loading.pretrained import load_meta_model, load_tokenizer
from trainables.modeling.long_documents import encode_in_pieces
from trainables.rescoring.answer_ends import SAMPLING_METHODS, generates
from trainables.rescoring.stored_cell import StoredCell

# Only weights can be tried, so these are the types that `probe_fast_paths` rejected in tiny models.
_NOT_PADDED = ("cpmant", "prophetnet")
_NOT_DECODED_TOGETHER = (
    *("bart", "bigbird_pegasus", "blenderbot", "blenderbot-small", "camembert", "data2vec-text"),
    *("marian", "mbart", "mvp", "pegasus", "plbart", "recurrent_gemma", "roberta", "roformer"),
    *("roberta-prelayernorm", "rwkv", "trocr", "xlm-roberta", "xlm-roberta-xl", "xlnet", "xlstm"),
    "xmod",
)
# These cut all of a step's samples where the longest prompt filled the window.
_SHARED_BUDGET = ("sleep", "full_sleep", "grpo", "opsd", "opsd_expansion", "math_sleep")


def find_change(stored: StoredCell) -> str | None:
    settings = stored.cell.settings
    for source in stored.models:
        config = load_meta_model(source).config
        model_type, limits = config.get_text_config().model_type, LengthLimits.from_config(config)
        decodes = generates(stored) or settings.downstream.lm_eval
        if model_type in _NOT_PADDED or (model_type in _NOT_DECODED_TOGETHER and decodes):
            return "rows were padded for an architecture that must read them one at a time"
        change = min(filter(None, (limits.longrope_switch, limits.max_batched)), default=None)
        window = limits.window if settings.method.name in _SHARED_BUDGET else None
        if not (change or window):
            continue
        chat = ChatEncoder(load_tokenizer(source), settings.model.template)
        longest = max(_lengths(stored, chat, limits.window), default=0)
        if change and (longest > change or _has_unlisted_rows(stored)):
            return f"rows of over {change} tokens may have changed the others of their batch"
        # A teacher's prompt holds the row, and a sample may continue part of another.
        if window and 2 * (longest + _sample_tokens(stored)) > window:
            return "samples may have been cut where a longer prompt of their batch met the window"
    return None


def _lengths(stored: StoredCell, chat: ChatEncoder, window: int | None) -> Iterator[int]:
    benchmark = stored.benchmark
    for row in {*benchmark.test_examples(), *stored.training_rows()}:
        longest = max(len(piece.ids) for piece in encode_in_pieces(row, chat, window))
        yield min(longest, row.window or longest) if isinstance(row, Rolling) else longest
    for question, limit in benchmark.test_questions():
        yield len(chat.prompt(question)) + limit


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
