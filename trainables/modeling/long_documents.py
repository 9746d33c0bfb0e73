"""Long documents, as rows short enough to train on and to score."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from search_spaces.schema.model import Template
from trainables.interfaces import Benchmark, Document, Episode, Example, Piece
from trainables.modeling.chat.encoder import ChatEncoder, Tokens
from trainables.modeling.forward.limits import LengthLimits
from trainables.modeling.loading.pretrained import load_meta_model, load_tokenizer
from trainables.store.records import ModelSource

_SIDES = ("learn", "forget", "retain")


def encode_in_pieces(row: Example, chat: ChatEncoder, window: int | None) -> list[Tokens]:
    """Rows that together label each of `row`'s tokens once. Only a long `Document` gives several.

    A piece has `max_tokens`, or the model's `window` if that is less. A later piece begins as any
    text does, with the tokenizer's beginning-of-text if it has one, and then repeats the text
    before its labels for at least a quarter of its length, so that no token lacks context.
    """
    whole = chat.encode(row)
    limits = (row.max_tokens, window) if isinstance(row, Document) else ()
    size = min(filter(None, limits), default=len(whole.ids))
    if len(whole.ids) <= size:
        return [whole]
    context = max(1, size // 4)
    start = chat.text_encoder.bos_ids[: context - 1]
    done = max(size, whole.prompt_length)
    pieces = [Tokens(whole.ids[:size], whole.prompt_length)] if whole.prompt_length < size else []
    while done < len(whole.ids):
        end = min(done + size - context, len(whole.ids))
        pieces.append(Tokens(start + whole.ids[end - size + len(start) : end], size - (end - done)))
        done = end
    return pieces


def split_documents(
    rows: Iterable[Example], chat: ChatEncoder, window: int | None
) -> tuple[Example, ...]:
    """The same rows, with each long `Document` replaced by its pieces."""
    result: list[Example] = []
    for row in rows:
        pieces = encode_in_pieces(row, chat, window) if isinstance(row, Document) else []
        if len(pieces) > 1:
            result += [
                Piece("", chat.decode(p.labels), None, p.ids, p.prompt_length) for p in pieces
            ]
        else:
            result.append(row)
    return tuple(result)


def split_episode(episode: Episode, chat: ChatEncoder, window: int | None) -> Episode:
    """The episode as a method gets it, with its long documents in pieces."""
    split: dict[str, Any] = {s: split_documents(getattr(episode, s), chat, window) for s in _SIDES}
    longer = {side: rows for side, rows in split.items() if len(rows) > len(getattr(episode, side))}
    return replace(episode, **longer) if longer else episode


def planned_episodes(
    source: ModelSource, template: Template, benchmark: Benchmark
) -> Sequence[Episode]:
    """The episodes as a method will get them on this model, whose weights are not loaded."""
    episodes = benchmark.episodes()
    rows = (row for episode in episodes for side in _SIDES for row in getattr(episode, side))
    if not any(isinstance(row, Document) for row in rows):
        return episodes
    chat = ChatEncoder(load_tokenizer(source), template)
    window = LengthLimits.from_config(load_meta_model(source).config).window
    return [split_episode(episode, chat, window) for episode in episodes]
