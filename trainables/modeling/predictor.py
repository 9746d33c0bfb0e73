"""Token scores and generations of a model, with the work shared among ranks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch

from trainables.engines.world import World
from trainables.interfaces import Example, Prompt, Question, Rolling, TokenScores
from trainables.modeling.chat import Tokens
from trainables.modeling.generation import greedy, rooms, sampled
from trainables.modeling.head import judged
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.packing import length_groups
from trainables.modeling.pieces import token_pieces

Result = TypeVar("Result")


class ModelPredictor:
    def __init__(self, model: LanguageModel, world: World | None = None) -> None:
        self._model = model
        # Ranks that each hold a part of every weight must all run every batch.
        self._world = World() if world is None or model.partitioned else world

    def score(self, examples: Sequence[Example], moments: Sequence[bool] = ()) -> list[TokenScores]:
        parts = list(map(self._windows, examples))
        wanted = np.repeat(list(moments) or [False] * len(examples), list(map(len, parts)))
        scored = iter(self.score_tokens([row for rows in parts for row in rows], wanted.tolist()))
        return [_joined([next(scored) for _ in rows]) for rows in parts]

    def score_tokens(
        self, sequences: Sequence[Tokens], moments: Sequence[bool] = ()
    ) -> list[TokenScores]:
        wanted = list(moments) or [False] * len(sequences)
        return self._shared_out(
            self._model.batches([sequence.ids[:-1] for sequence in sequences]),
            lambda batch: self._score([sequences[i] for i in batch], [wanted[i] for i in batch]),
        )

    def generate(self, questions: Sequence[Question], max_new_tokens: int) -> list[str]:
        model = self._model
        prompts = [model.chat.prompt(question) for question in questions]
        turns = list(map(has_turns, questions))
        room = [prompt + (0,) * max_new_tokens for prompt in prompts]
        continuations = self._shared_out(
            length_groups(room, 4 * model.batch_tokens),
            lambda batch: greedy(
                model, [prompts[i] for i in batch], max_new_tokens, [turns[i] for i in batch]
            ),
        )
        return [model.chat.decode(ids) for ids in continuations]

    def sample(
        self,
        questions: Sequence[Question],
        max_new_tokens: int,
        seeds: Sequence[Sequence[int]],
        temperature: float,
        top_p: float,
    ) -> list[tuple[str, bool]]:
        model = self._model
        prompts = [model.chat.prompt(question) for question in questions]
        limits = rooms(model, prompts, max_new_tokens)

        def replies(batch: list[int]) -> list[tuple[str, bool]]:
            asked, own = [prompts[i] for i in batch], [seeds[i] for i in batch]
            turns = [has_turns(questions[i]) for i in batch]
            rows = sampled(model, asked, max_new_tokens, own, temperature, top_p, turns=turns)
            ended = (len(ids) < limits[i] for i, ids in zip(batch, rows, strict=True))
            return list(zip(map(model.chat.decode, rows), ended, strict=True))

        whole = [prompt + (0,) * limit for prompt, limit in zip(prompts, limits, strict=True)]
        return self._shared_out(length_groups(whole, 4 * model.batch_tokens), replies)

    def _windows(self, example: Example) -> list[Tokens]:
        model = self._model
        if not isinstance(example, Rolling):
            return token_pieces(example, model.chat, model.window)
        # lm-eval's choice for a model that states no window.
        return model.chat.encode(example).windows(example.window or model.window or 2048)

    def _shared_out(
        self, batches: list[list[int]], work: Callable[[list[int]], Sequence[Result]]
    ) -> list[Result]:
        """Ranks take whole batches, so that no result depends on how many ranks there are."""
        mine = batches[self._world.rank :: self._world.size]
        own = {i: result for batch in mine for i, result in zip(batch, work(batch), strict=True)}
        results = {i: result for part in self._world.gather(own) for i, result in part.items()}
        return [results[i] for i in range(len(results))]

    @torch.no_grad()
    def _score(self, sequences: Sequence[Tokens], moments: Sequence[bool]) -> list[TokenScores]:
        model = self._model
        lengths = [len(sequence.labels) for sequence in sequences]
        labels = np.concatenate([sequence.labels for sequence in sequences])
        results = np.empty((4, len(labels)))
        with model.autocast():
            found = model.run([sequence.ids[:-1] for sequence in sequences])
            places = np.concatenate([at[-n:] for at, n in zip(found.places, lengths, strict=True)])
            # Moments cost more, so they are taken only at the positions that some row wants them.
            costly = np.isin(places, places[np.repeat(moments, lengths)])
            for with_moments in (True, False):
                chosen = costly == with_moments
                unique, at = np.unique(places[chosen], return_inverse=True)
                at_states = torch.from_numpy(at).to(model.device)
                tokens = torch.from_numpy(labels[chosen]).to(model.device)
                part = judged(
                    model.head,
                    found.states[unique],
                    at_states,
                    tokens,
                    model.vocabulary,
                    with_moments,
                )
                results[:, chosen] = part.cpu().numpy()
        parts = np.split(results, np.cumsum(lengths)[:-1], axis=1)
        return [
            TokenScores(
                model.chat.decode(row.labels), part[0], part[1] > 0, *(part[2:] if want else ())
            )
            for row, part, want in zip(sequences, parts, moments, strict=True)
        ]


def has_turns(question: Question) -> bool:
    return not (isinstance(question, Prompt) and question.plain)


def _joined(parts: Sequence[TokenScores]) -> TokenScores:
    if len(parts) == 1:
        return parts[0]
    texts, *arrays = zip(*(vars(part).values() for part in parts), strict=True)
    return TokenScores("".join(texts), *(np.concatenate(a) for a in arrays if a[0] is not None))
