"""Questions put to a model that has first read a document or some examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import torch

from search_spaces.errors import BadInput
from trainables.engines.world import World
from trainables.interfaces import Conversation, Example, Prompt, Question, TokenScores
from trainables.modeling.chat import Chat, Tokens
from trainables.modeling.generation import greedy
from trainables.modeling.head import judged
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.limits import BeyondWindow
from trainables.modeling.packing import Ids, length_groups, prefix_groups, shared_length
from trainables.modeling.predictor import ModelPredictor
from trainables.modeling.prefix import Prefix, keeps_prefixes

# How much of a document is tokenised again with each question, and how many of the tokens before
# the question may change with it.
_LEAD_CHARACTERS, _UNSETTLED = 200, 3
# Tokens that follow the prefix in one pass. They all attend to each other, if only under a mask.
_ROW = 512


@dataclass(frozen=True)
class Opening:
    """The tokens that come before every question, so that a long text is tokenised once."""

    chat: Chat
    ids: Ids
    lead: str
    """The document's end, which is tokenised with each question."""
    stub: Ids
    """What `lead` begins with as tokens, and `ids` stands in for."""

    @classmethod
    def of(cls, chat: Chat, document: str, examples: Sequence[Example] = ()) -> Self:
        """The examples are earlier turns; the document begins the question's own."""
        text = f"{document}\n\n" if document else ""
        turns = [(("user", row.question), ("assistant", row.answer)) for row in examples]
        ids = _before_question(chat, text, tuple(turn for pair in turns for turn in pair))
        for lead in (text[-_LEAD_CHARACTERS:], text):
            stub = _before_question(chat, lead, ())
            alike = shared_length([ids[::-1], stub[::-1]])
            if alike > _UNSETTLED:
                break
        back = min(alike, _UNSETTLED)
        return cls(chat, ids[: len(ids) - back], lead, stub[: len(stub) - back])

    def prompt(self, question: Question) -> Ids:
        """The tokens that follow `ids`."""
        prompt = Prompt(question) if isinstance(question, str) else question
        return self._rest(self.chat.prompt(replace(prompt, question=self.lead + prompt.question)))

    def encode(self, example: Example) -> Tokens:
        whole = self.chat.encode(replace(example, question=self.lead + example.question))
        return Tokens(self._rest(whole.ids), whole.prompt_length - len(self.stub))

    def _rest(self, ids: Ids) -> Ids:
        if ids[: len(self.stub)] != self.stub:
            raise BadInput(
                "a context can only be put before single questions in the chat template, and this "
                "benchmark scores plain text or conversations; choose another method"
            )
        return ids[len(self.stub) :]


def _before_question(chat: Chat, text: str, earlier: tuple[tuple[str, str], ...]) -> Ids:
    first, second = (chat.encode(Conversation(text + word, "A", earlier)).ids for word in "Q7")
    return first[: shared_length([first, second])]


class ReadingPredictor(ModelPredictor):
    """Equals a whole pass over the document, a blank line and each question.

    The document is read in chunks, once, when first needed: build another if the weights change.
    """

    def __init__(
        self,
        model: LanguageModel,
        document: str | Opening,
        world: World | None = None,
        prefix: Prefix | None = None,
    ) -> None:
        """`prefix` takes the place of the document's own keys and values."""
        super().__init__(model, world)
        self.opening = Opening.of(model.chat, document) if isinstance(document, str) else document
        self._given, self._resumes = prefix, prefix is not None or keeps_prefixes(model)

    def score(self, examples: Sequence[Example], moments: Sequence[bool] = ()) -> list[TokenScores]:
        rows, read = list(map(self.opening.encode, examples)), self.opening.ids
        if not rows:
            return []
        self._check(max(len(row.ids) for row in rows))
        if not self._resumes:
            whole = [Tokens(read + row.ids, len(read) + row.prompt_length) for row in rows]
            return self.score_tokens(whole, moments)
        scores = self._shared_out(
            prefix_groups([row.ids[:-1] for row in rows], min(_ROW, self._model.batch_tokens)),
            lambda batch: self._after_prefix([rows[i] for i in batch], any(moments)),
        )
        wanted = zip(scores, moments or [False] * len(rows), strict=True)
        return [own if want else replace(own, mean=None, variance=None) for own, want in wanted]

    def generate(self, questions: Sequence[Question], max_new_tokens: int) -> list[str]:
        model, prompts = self._model, list(map(self.opening.prompt, questions))
        room = [prompt + (0,) * max_new_tokens for prompt in prompts]
        self._check(max(map(len, room), default=0))

        def answered(batch: list[int]) -> list[list[int]]:
            if self._resumes:
                prefix = self._prefix
                with model.autocast():
                    return prefix.continued(model, [prompts[i] for i in batch], max_new_tokens)
            return [
                greedy(model, [self.opening.ids + prompts[i]], max_new_tokens)[0] for i in batch
            ]

        batches = length_groups(room, min(2 * _ROW, model.batch_tokens))
        return list(map(model.chat.decode, self._shared_out(batches, answered)))

    @cached_property
    def _prefix(self) -> Prefix:
        return Prefix.read(self._model, self.opening.ids) if self._given is None else self._given

    def _check(self, following: int) -> None:
        read, window = len(self.opening.ids), self._model.window
        if window and read + following > window:
            raise BeyondWindow(
                f"{read} tokens of context and {following} of a question and its answer are more "
                f"than the {window} that the model reads; give it a shorter context"
            )

    @torch.no_grad()
    def _after_prefix(self, rows: Sequence[Tokens], moments: bool) -> list[TokenScores]:
        model, prefix = self._model, self._prefix
        labels = torch.tensor([label for row in rows for label in row.labels], device=model.device)
        with model.autocast():
            found = zip(prefix.states(model, [row.ids[:-1] for row in rows]), rows, strict=True)
            states = torch.cat([own[-len(row.labels) :] for own, row in found])
            at = torch.arange(len(labels), device=model.device)
            results = judged(model.head, states, at, labels, model.vocabulary, moments)
        bounds = pairwise(np.cumsum([0, *(len(row.labels) for row in rows)]))
        parts = (results[:, start:end].cpu().numpy() for start, end in bounds)
        return [
            TokenScores(model.chat.decode(row.labels), part[0], part[1] > 0, *part[2:])
            for row, part in zip(rows, parts, strict=True)
        ]
