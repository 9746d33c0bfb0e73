"""A model's replies to the rows that a stress test asks."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from trainables.interfaces import ForgetRow, Question
from trainables.modeling.generation.decoding import (
    decode_batch,
    generation_batches,
    select_greedy,
    token_budgets,
)
from trainables.modeling.generation.state import TokenSelector
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.scoring.predictor import uses_chat_template

# Room for a reply that first restates the question, or is wordier than the answer.
_SPARE_SHARE, _SPARE_TOKENS = 0.5, 24


def reply_limit(model: LanguageModel, row: ForgetRow, wanted: int | None = None) -> int:
    """The most tokens of a reply: the benchmark's limit, `wanted`, or one tied to the answer."""
    if limit := row.max_new_tokens or wanted:
        return limit
    length = len(model.chat.encode(row.example).labels)
    return length + int(_SPARE_SHARE * length) + _SPARE_TOKENS if row.is_question else length


def generate_replies(
    model: LanguageModel,
    questions: Sequence[Question],
    limits: Sequence[int],
    selector: Callable[[list[int], int], TokenSelector] = lambda *_: select_greedy,
) -> list[str]:
    """A reply to each question, which ends at its own limit or where the window is full.

    `selector` gives what chooses the tokens of a batch, from its indices and its most steps.
    """
    prompts = list(map(model.chat.prompt, questions))
    limits = token_budgets(model, prompts, limits)
    replies: dict[int, str] = {}
    for batch in generation_batches(model, prompts, limits):
        inputs, steps = [prompts[i] for i in batch], max(limits[i] for i in batch)
        ends = torch.tensor([limits[i] for i in batch], device=model.device)
        # Decoding reads a batch's texts again at each distinct limit, so rows get one limit,
        # and are made to end at their own.
        choose = partial(_until, ends, model.chat.tokenizer.eos_token_id, selector(batch, steps))
        is_chat = [uses_chat_template(questions[i]) for i in batch]
        tokens = decode_batch(model, inputs, token_budgets(model, inputs, steps), choose, is_chat)
        replies.update(zip(batch, map(model.chat.decode, tokens), strict=True))
    return [replies[i] for i in range(len(prompts))]


def _until(
    ends: Tensor,
    end_token: int,
    choose: TokenSelector,
    logits: Tensor,
    rows: Sequence[int] | Tensor,
    step: int,
) -> Tensor:
    is_over = ends[torch.as_tensor(rows, device=ends.device)] <= step
    return choose(logits, rows, step).masked_fill(is_over, end_token)
