"""Questions put to a model that has first read a document or some examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch

from search_spaces.errors import BadInput
from trainables.distributed import World
from trainables.interfaces import Conversation, Example, Prompt, Question, TokenScores
from trainables.modeling.chat.encoder import ChatEncoder, Tokens
from trainables.modeling.forward.head import token_statistics
from trainables.modeling.forward.limits import BeyondWindow
from trainables.modeling.forward.packing import (
    Ids,
    common_prefix_length,
    group_by_length,
    group_by_prefix,
)
from trainables.modeling.generation.decoding import generate_greedy
from trainables.modeling.generation.kv_prefix import KVPrefix, supports_kv_prefix
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.scoring.predictor import ModelPredictor

# How much of a document is tokenised again with each question, and how many of the tokens before
# the question may change with it.
_TAIL_CHARACTERS, _UNSTABLE_TOKENS = 200, 3
# Tokens that follow the prefix in one pass. They all attend to each other, if only under a mask.
_ROW_TOKENS = 512


@dataclass(frozen=True)
class ContextPrefix:
    """The tokens that come before every question, so that a long document is tokenised once.

    A tokenizer may join the document's last characters to the question's first. So each question is
    tokenised behind the document's `tail`, whose own tokens are then cut off again.
    """

    chat: ChatEncoder
    ids: Ids
    tail: str
    """The document's end, which is tokenised with each question."""
    tail_ids: Ids
    """The tokens that a prompt with `tail` begins with, which `ids` takes the place of."""

    @classmethod
    def from_document(
        cls, chat: ChatEncoder, document: str, examples: Sequence[Example] = ()
    ) -> Self:
        """`examples` become earlier turns of the chat, and `document` begins the last turn."""
        text = f"{document}\n\n" if document else ""
        turns = [(("user", row.question), ("assistant", row.answer)) for row in examples]
        ids = _before_question(chat, text, tuple(turn for pair in turns for turn in pair))
        for tail in (text[-_TAIL_CHARACTERS:], text):
            tail_ids = _before_question(chat, tail, ())
            common = common_prefix_length([ids[::-1], tail_ids[::-1]])
            if common > _UNSTABLE_TOKENS:
                break
        unstable = min(common, _UNSTABLE_TOKENS)
        return cls(chat, ids[: len(ids) - unstable], tail, tail_ids[: len(tail_ids) - unstable])

    def prompt(self, question: Question) -> Ids:
        """The tokens that follow `ids`."""
        prompt = Prompt(question) if isinstance(question, str) else question
        whole = self.chat.prompt(replace(prompt, question=self.tail + prompt.question))
        return self._without_tail(whole)

    def encode(self, example: Example) -> Tokens:
        whole = self.chat.encode(replace(example, question=self.tail + example.question))
        return Tokens(self._without_tail(whole.ids), whole.prompt_length - len(self.tail_ids))

    def _without_tail(self, ids: Ids) -> Ids:
        if ids[: len(self.tail_ids)] != self.tail_ids:
            raise BadInput(
                "a context can only be put before single questions in the chat template, and this "
                "benchmark scores plain text or conversations; choose another method"
            )
        return ids[len(self.tail_ids) :]


def _before_question(chat: ChatEncoder, text: str, earlier: tuple[tuple[str, str], ...]) -> Ids:
    first, second = (chat.encode(Conversation(text + word, "A", earlier)).ids for word in "Q7")
    return first[: common_prefix_length([first, second])]


class ContextPredictor(ModelPredictor):
    """A predictor for a model that has `document` in its context before every question.

    Its results equal those of a full pass over the document, a blank line and the question. The
    document's keys and values are computed once, when first needed, so build another predictor if
    the weights change.
    """

    def __init__(
        self,
        model: LanguageModel,
        document: str | ContextPrefix,
        world: World | None = None,
        prefix: KVPrefix | None = None,
    ) -> None:
        """`prefix` takes the place of the document's own keys and values."""
        super().__init__(model, world)
        if isinstance(document, str):
            document = ContextPrefix.from_document(model.chat, document)
        self.context_prefix = document
        self._fixed_prefix = prefix
        self._uses_cache = prefix is not None or supports_kv_prefix(model)

    def score(self, examples: Sequence[Example], moments: Sequence[bool] = ()) -> list[TokenScores]:
        rows, context = list(map(self.context_prefix.encode, examples)), self.context_prefix.ids
        if not rows:
            return []
        self._check_fits(max(len(row.ids) for row in rows))
        if not self._uses_cache:
            whole = [Tokens(context + row.ids, len(context) + row.prompt_length) for row in rows]
            return self.score_tokens(whole, moments)
        width, wanted = min(_ROW_TOKENS, self._model.batch_tokens), moments or [False] * len(rows)
        return self._map_batches(
            group_by_prefix([row.ids[:-1] for row in rows], width),
            lambda batch: self._score_cached([rows[i] for i in batch], [wanted[i] for i in batch]),
        )

    def generate(self, questions: Sequence[Question], max_new_tokens: int) -> list[str]:
        model, prompts = self._model, list(map(self.context_prefix.prompt, questions))
        lengths = [len(prompt) + max_new_tokens for prompt in prompts]
        self._check_fits(max(lengths, default=0))

        def generate_batch(batch: list[int]) -> list[list[int]]:
            if self._uses_cache:
                prefix = self._prefix
                with model.autocast():
                    return prefix.generate(model, [prompts[i] for i in batch], max_new_tokens)
            whole = (self.context_prefix.ids + prompts[i] for i in batch)
            return [generate_greedy(model, [ids], max_new_tokens)[0] for ids in whole]

        batches = group_by_length(lengths, min(2 * _ROW_TOKENS, model.batch_tokens))
        return list(map(model.chat.decode, self._map_batches(batches, generate_batch)))

    @cached_property
    def _prefix(self) -> KVPrefix:
        if self._fixed_prefix is not None:
            return self._fixed_prefix
        return KVPrefix.compute(self._model, self.context_prefix.ids)

    def _check_fits(self, following: int) -> None:
        context, window = len(self.context_prefix.ids), self._model.window
        if window and context + following > window:
            raise BeyondWindow(
                f"{context} tokens of context and {following} of a question and its answer are "
                f"more than the {window} that the model reads; give it a shorter context"
            )

    @torch.no_grad()
    def _score_cached(self, rows: Sequence[Tokens], moments: Sequence[bool]) -> list[TokenScores]:
        model, prefix = self._model, self._prefix
        labels = torch.tensor([label for row in rows for label in row.labels], device=model.device)
        with model.autocast():
            by_row = zip(prefix.states(model, [row.ids[:-1] for row in rows]), rows, strict=True)
            states = torch.cat([part[-len(row.labels) :] for part, row in by_row])
            at = torch.arange(len(labels), device=model.device)
            stats = token_statistics(model.head, states, at, labels, model.vocabulary, any(moments))
        return self._split_by_row(rows, stats.cpu().numpy(), moments)
