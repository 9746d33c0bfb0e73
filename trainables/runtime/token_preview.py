"""A few training rows as a method gets them, for `sweep try --show-tokens`."""

from typing import Any

from trainables.interfaces import Benchmark
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.loading.pretrained import load_end_tokens, load_tokenizer
from trainables.modeling.long_documents import planned_episodes
from trainables.runtime.preflight import existing_weights
from trainables.store.records import CellRecord

_ROWS = 2


def preview_tokens(cell: CellRecord, benchmark: Benchmark) -> list[dict[str, Any]]:
    """The first rows of each set, with the text of each `context` and each `labelled` token."""
    source, template = (
        existing_weights(cell.references["original"].model),
        cell.settings.model.template,
    )
    chat = ChatEncoder(load_tokenizer(source), template, load_end_tokens(source))
    episode, previews = planned_episodes(source, template, benchmark)[0], []
    for side in ("learn", "forget", "retain"):
        for number, row in enumerate(map(chat.encode, getattr(episode, side)[:_ROWS])):
            texts, start = _token_texts(chat, row.ids), row.prompt_length
            previews.append(
                {"set": side, "row": number, "context": texts[:start], "labelled": texts[start:]}
            )
    return previews


def _token_texts(chat: ChatEncoder, ids: tuple[int, ...]) -> list[str]:
    """Each is decoded after a word, since SentencePiece drops the space that begins a text."""

    def decode(*some: int) -> str:
        return chat.tokenizer.decode(list(some), clean_up_tokenization_spaces=False)

    word = chat.text_encoder.encode("a")
    return [decode(*word, token).removeprefix(decode(*word)) for token in ids]
