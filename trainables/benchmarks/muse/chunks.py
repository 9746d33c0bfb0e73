"""A corpus as training rows: its articles joined, and cut into runs of equally many tokens."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from search_spaces.errors import BadInput
from trainables.interfaces import Continuation
from trainables.store.records import ModelSource


def training_chunks(
    articles: Sequence[str], model: str | None, max_tokens: int
) -> tuple[Continuation, ...]:
    """Rows whose texts join to the articles, with a blank line between one article and the next.

    `max_tokens` counts what the tokenizer of `model` puts before every text. The last row is short.
    """
    from trainables.modeling.loading.adapters import locate_tokenizer  # Imports torch.

    if not model:
        raise BadInput("MUSE's rows are cut in a model's tokens; set benchmark.tokenizer")
    return _chunks("\n\n".join(articles), locate_tokenizer(model), max_tokens)


# Every cell of a sweep asks for the same rows, and tokenising a corpus takes seconds.
@lru_cache(maxsize=16)
def _chunks(text: str, source: ModelSource, max_tokens: int) -> tuple[Continuation, ...]:
    from trainables.modeling.chat.text_encoder import TextEncoder
    from trainables.modeling.loading.pretrained import load_tokenizer

    tokenizer = load_tokenizer(source)
    encoder, bounds = TextEncoder(tokenizer), [*_token_starts(tokenizer, text), len(text)]
    chunks, start, last = [], 0, len(bounds) - 1
    while start < last:
        end = min(start + max_tokens - len(encoder.bos_ids), last)
        # Alone, a chunk may have more tokens than it had in the whole, as when it splits a word.
        while len(encoder.encode_with_bos(chunk := text[bounds[start] : bounds[end]])) > max_tokens:
            end -= 1
        chunks.append(Continuation("", chunk, max_tokens))
        start = end
    return tuple(chunk for chunk in chunks if chunk.answer)


def _token_starts(tokenizer: Any, text: str) -> list[int]:
    """The character at which each token begins. Some tokenizers leave out a token's first space."""
    found = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    if not (spans := found.get("offset_mapping")):
        raise BadInput(
            f"the tokenizer of {tokenizer.name_or_path} does not say where its tokens are in a "
            "text; save a tokenizer.json beside the model"
        )
    ends = (0, *(end for _, end in spans))
    return [min(start, previous) for (start, _), previous in zip(spans, ends, strict=False)]
