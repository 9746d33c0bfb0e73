"""A suite's documents with their prompts' tokens, made once for all the models of a process."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from trainables.benchmarks.long_context.suite import Document, Suite
from trainables.interfaces import Example, Prompt
from trainables.store.hashing import digest

if TYPE_CHECKING:
    from trainables.modeling.chat.encoder import ChatEncoder

# The most that is kept of one suite. With its text, a token takes about eight bytes.
_KEPT_TOKENS = 2**25


@dataclass(frozen=True)
class EncodedDocument:
    document: Document
    prompt: NDArray[np.int32] | None
    """The tokens of the text and its question, if it has only one and that needs a reply."""


_kept: WeakKeyDictionary[Suite, dict[tuple[str, int], list[EncodedDocument]]] = WeakKeyDictionary()


def encoded_documents(suite: Suite, length: int, chat: "ChatEncoder") -> list[EncodedDocument]:
    """Filling a haystack tokenises it several times, which can take as long as a GPU reads it."""
    kept, encoding = _kept.setdefault(suite, {}), _encoding_digest(chat)
    if encoding and (encoding, length) in kept:
        return kept[encoding, length]
    documents = [_encode(suite, document, chat) for document in suite.documents(length, chat)]
    held = sum(size * len(part) for (_, size), part in kept.items())
    if encoding and held + length * len(documents) <= _KEPT_TOKENS:
        kept[encoding, length] = documents
    return documents


def _encode(suite: Suite, document: Document, chat: "ChatEncoder") -> EncodedDocument:
    if suite.metric == "perplexity" or len(document.queries) > 1 or not document.text:
        return EncodedDocument(document, None)
    prompt = document.queries[0].prompt
    ids = chat.prompt(replace(prompt, question=f"{document.text}\n\n{prompt.question}"))
    return EncodedDocument(document, np.array(ids, dtype=np.int32))


def _encoding_digest(chat: "ChatEncoder") -> str | None:
    """A hash of the tokenizer and of what the template adds; None if the tokenizer has no file."""
    if not (backend := getattr(chat.tokenizer, "backend_tokenizer", None)):
        return None
    framed = chat.prompt(" Q "), chat.prompt(Prompt(" Q ", "A")), chat.encode(Example("Q", "A")).ids
    return digest(backend.to_str(), framed, getattr(chat.tokenizer, "chat_template", None))
