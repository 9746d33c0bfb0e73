"""Token scores and generations of a model, with the work shared among ranks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch

from trainables.distributed import World
from trainables.interfaces import Example, Prompt, Question, Rolling, TokenScores
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.head import token_statistics
from trainables.modeling.generation.decoding import (
    generate_greedy,
    generate_sampled,
    generation_batches,
    token_budgets,
)
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.long_documents import encode_in_pieces
from trainables.modeling.scoring.labels import label_indices

Result = TypeVar("Result")


class ModelPredictor:
    """The `Predictor` that benchmarks get for an ordinary model.

        predictor = ModelPredictor(model)
        [scores] = predictor.score([Example("Capital of France?", "Paris.")])
        [answer] = predictor.generate(["Capital of France?"], max_new_tokens=16)

    With a `world` of several ranks, all of them must make the same calls, and all get every result.
    """

    def __init__(self, model: LanguageModel, world: World | None = None) -> None:
        self._model = model
        # Ranks that each hold a part of every weight must all run every batch.
        self._world = World() if world is None or model.partitioned else world

    @property
    def model(self) -> LanguageModel:
        return self._model

    @property
    def world(self) -> World:
        return self._world

    def score(self, examples: Sequence[Example], moments: Sequence[bool] = ()) -> list[TokenScores]:
        parts = list(map(self._windows, examples))
        wanted = np.repeat(list(moments) or [False] * len(examples), list(map(len, parts)))
        scored = iter(self.score_tokens([row for rows in parts for row in rows], wanted.tolist()))
        return [_concatenate([next(scored) for _ in rows]) for rows in parts]

    def score_tokens(
        self, sequences: Sequence[Tokens], moments: Sequence[bool] = ()
    ) -> list[TokenScores]:
        """As `score`, for rows that are already encoded."""
        wanted = list(moments) or [False] * len(sequences)
        return self._map_batches(
            self._model.batches([sequence.ids[:-1] for sequence in sequences]),
            lambda batch: self._score([sequences[i] for i in batch], [wanted[i] for i in batch]),
        )

    def generate(self, questions: Sequence[Question], max_new_tokens: int) -> list[str]:
        model, is_chat = self._model, list(map(uses_chat_template, questions))
        prompts = list(map(model.chat.prompt, questions))

        def generate_batch(batch: list[int]) -> list[list[int]]:
            inputs = [prompts[i] for i in batch]
            return generate_greedy(model, inputs, max_new_tokens, [is_chat[i] for i in batch])

        batches = generation_batches(model, prompts, [max_new_tokens] * len(prompts))
        return list(map(model.chat.decode, self._map_batches(batches, generate_batch)))

    def sample(
        self,
        questions: Sequence[Question],
        max_new_tokens: int,
        seeds: Sequence[Sequence[int]],
        temperature: float,
        top_p: float,
    ) -> list[tuple[str, bool]]:
        """Each question's sampled answer, and whether it ended before its limit."""
        model = self._model
        prompts = [model.chat.prompt(question) for question in questions]
        limits = token_budgets(model, prompts, max_new_tokens)

        def sample_batch(batch: list[int]) -> list[tuple[str, bool]]:
            inputs, row_seeds = [prompts[i] for i in batch], [seeds[i] for i in batch]
            is_chat = [uses_chat_template(questions[i]) for i in batch]
            rows = generate_sampled(
                model, inputs, max_new_tokens, row_seeds, temperature, top_p, is_chat=is_chat
            )
            ended = (len(ids) < limits[i] for i, ids in zip(batch, rows, strict=True))
            return list(zip(map(model.chat.decode, rows), ended, strict=True))

        return self._map_batches(generation_batches(model, prompts, limits), sample_batch)

    def _windows(self, example: Example) -> list[Tokens]:
        model = self._model
        if not isinstance(example, Rolling):
            return encode_in_pieces(example, model.chat, model.window)
        # lm-eval's choice for a model that states no window.
        return model.chat.encode(example).windows(example.window or model.window or 2048)

    def _map_batches(
        self, batches: list[list[int]], work: Callable[[list[int]], Sequence[Result]]
    ) -> list[Result]:
        """Run `work` on every batch of indices, and return the results in the indices' order.

        Ranks take whole batches, so that no result depends on how many ranks there are.
        """
        assigned = batches[self._world.rank :: self._world.size]
        local = [pair for batch in assigned for pair in zip(batch, work(batch), strict=True)]
        results = {i: result for part in self._world.gather(local) for i, result in part}
        return [results[i] for i in range(len(results))]

    @torch.no_grad()
    def _score(self, rows: Sequence[Tokens], moments: Sequence[bool]) -> list[TokenScores]:
        model, labels = self._model, np.concatenate([row.labels for row in rows])
        statistics = np.empty((4, len(labels)))
        with model.autocast():
            activations = model.run([row.ids[:-1] for row in rows])
            indices = label_indices(rows, activations.token_indices)
            # Moments cost more, so they are taken only at the positions where some row wants them.
            wanted = np.repeat(moments, [len(row.labels) for row in rows])
            needs_moments = np.isin(indices, indices[wanted])
            for with_moments in (True, False):
                chosen = needs_moments == with_moments
                unique, inverse = np.unique(indices[chosen], return_inverse=True)
                at, ids = (torch.from_numpy(x).to(model.device) for x in (inverse, labels[chosen]))
                states = activations.states[unique]
                part = token_statistics(model.head, states, at, ids, model.vocabulary, with_moments)
                statistics[:, chosen] = part.cpu().numpy()
        return self._split_by_row(rows, statistics, moments)

    def _split_by_row(
        self, rows: Sequence[Tokens], statistics: np.ndarray, moments: Sequence[bool]
    ) -> list[TokenScores]:
        """`statistics` is the result of `token_statistics`, for the labels of all the rows."""
        parts = np.split(statistics, np.cumsum([len(row.labels) for row in rows])[:-1], axis=1)
        decode = self._model.chat.decode
        return [
            TokenScores(decode(row.labels), part[0], part[1] > 0, *(part[2:] if wanted else ()))
            for row, part, wanted in zip(rows, parts, moments, strict=True)
        ]


def uses_chat_template(question: Question) -> bool:
    return not (isinstance(question, Prompt) and question.plain)


def _concatenate(parts: Sequence[TokenScores]) -> TokenScores:
    if len(parts) == 1:
        return parts[0]
    texts, *arrays = zip(*(vars(part).values() for part in parts), strict=True)
    return TokenScores("".join(texts), *(np.concatenate(a) for a in arrays if a[0] is not None))
