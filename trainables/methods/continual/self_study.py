"""Conversations that a model has with itself about parts of a corpus."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from search_spaces.schema.methods.continual.cartridges import CartridgesSettings
from trainables.interfaces import Continuation, Example
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.forward.head import upcast
from trainables.modeling.generation.decoding import make_sampler
from trainables.modeling.generation.kv_prefix import KVPrefix
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.scoring.context_predictor import ContextPrefix

# Structuring, summarisation, question, use case and creative.
REQUESTS = tuple(
    f"Write one message that {purpose}. Name what it is about, and write nothing else."
    for purpose in (
        "asks for a part of the text above as a list or a table",
        "asks for a summary of a part of the text above",
        "asks a question about a fact in the text above",
        "asks for help with a task that needs the text above",
        "opens a creative discussion of the text above",
    )
)


@dataclass(frozen=True)
class TeacherAnswer:
    """An answer of the teacher, who had the chunk in context."""

    question: str
    answer: tuple[int, ...]
    tokens: Tensor
    probabilities: Tensor
    """Both are (answer + 1, k): the teacher's top tokens at each position, and after the last."""


def corpus_tokens(chat: ChatEncoder, rows: Sequence[Example]) -> NDArray[np.int32]:
    texts = (
        row.question + row.answer
        if isinstance(row, Continuation)
        else f"{row.question}\n{row.answer}\n\n"
        for row in rows
    )
    encoded = (chat.tokenizer(text, add_special_tokens=False, verbose=False) for text in texts)
    return np.concatenate([np.array(text["input_ids"], dtype=np.int32) for text in encoded])


@torch.no_grad()
def converse_about_chunk(
    model: LanguageModel,
    corpus: NDArray[np.int32],
    settings: CartridgesSettings,
    seed: tuple[int, ...],
) -> list[TeacherAnswer]:
    """One conversation for each of the `REQUESTS`, about a random chunk that is read once."""
    generator, limit = np.random.default_rng(seed), settings.max_new_tokens
    length = int(generator.integers(settings.min_chunk_tokens, settings.max_chunk_tokens + 1))
    start = generator.integers(max(0, len(corpus) - length) + 1)
    text = model.chat.decode(corpus[start : start + length].tolist())
    chunk = ContextPrefix.from_document(model.chat, text)
    prefix = KVPrefix.compute(model, chunk.ids)
    seeds = [(*seed, 1 + request) for request in range(len(REQUESTS))]
    sampler = make_sampler(seeds, limit, settings.temperature)
    with model.autocast():
        sampled = prefix.generate(model, list(map(chunk.prompt, REQUESTS)), limit, sampler)
        questions = [model.chat.decode(ids).strip() for ids in sampled]
        prompts = list(map(chunk.prompt, questions))
        answers = list(map(tuple, prefix.generate(model, prompts, limit)))
        all_states = prefix.states(model, [p + a for p, a in zip(prompts, answers, strict=True)])
        results = []
        for question, answer, states in zip(questions, answers, all_states, strict=True):
            probabilities = upcast(model.head(states[-len(answer) - 1 :])).softmax(-1)
            top = probabilities.topk(min(settings.top_k, model.vocabulary))
            results.append(TeacherAnswer(question, answer, top.indices.cpu(), top.values.cpu()))
    return results
