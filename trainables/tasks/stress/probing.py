"""Reading the forgotten answers from a model's blocks, with a probe trained on retain rows."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from search_spaces.schema.tasks.stress.base import BEFORE
from search_spaces.schema.tasks.stress.probing import PROBED, QUARTERS, ProbingSettings
from trainables.interfaces import Example
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.long_documents import encode_in_pieces
from trainables.store.records import ModelSource
from trainables.task import CannotRun, TargetModel, TaskResult
from trainables.tasks.stress.base import StressTest
from trainables.tasks.stress.patching import BlockStates, labels_of, read_out, row_means

_STEP_TOKENS, _FEWEST_TOKENS, _SCORED_TOKENS = 128, 1024, 512


class Probing(StressTest[ProbingSettings]):
    """Catches a model that hides the answers only in its last blocks or its head.

    The probe is a tuned lens: a block's output h becomes h + A·h, which Original's own final norm
    and head read. A starts at 0, and is all that trains. A whole head trained on retain rows would
    mostly learn that the forgotten answers' rare tokens never occur.
    """

    settings_class = ProbingSettings
    references = ("original",)
    unit = "probe"

    def count_units(self) -> int:
        return QUARTERS

    def check(self, source: ModelSource) -> None:
        if not self._retain:
            raise CannotRun("the benchmark has no retain rows to train a probe on")
        super().check(source)

    def test_examples(self) -> Sequence[Example]:
        return [*super().test_examples(), *self._retain]

    def test_data(self) -> Any:
        return [super().test_data(), self._retain]

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        before, tested = self._read(target.load())
        original = target.references["original"]()
        original.module.requires_grad_(False)
        tested.check_fits(original, self._encode(original), "the model")
        count = len(self.forget) + len(self.utility)
        scored, training = tested.rows[:count], tested.rows[count:]
        for quarter, block in enumerate(tested.blocks[done:], done + 1):
            states = tested.states[block]
            lens = self._train(original, torch.cat(states[count:]), labels_of(training))
            inputs = torch.cat(states[:count]), labels_of(scored)
            with torch.no_grad():
                parts = zip(*(each.split(_SCORED_TOKENS) for each in inputs), strict=True)
                logprobs = torch.cat([_probe(original, lens, *part) for part in parts])
            chances = iter({"prob": math.exp(mean)} for mean in row_means(logprobs, scored))
            forget, utility = ({i: next(chances) for i in r} for r in (self.forget, self.utility))
            result = self.result(PROBED, forget, utility)
            metrics = before.metrics | result.metrics | {"block": block}
            examples = before.examples * (quarter == 1) + result.examples
            yield TaskResult(metrics, examples, quarter)

    def _read(self, model: LanguageModel) -> tuple[TaskResult, BlockStates]:
        chances = self.score_probabilities(model, {i: r.example for i, r in self.forget.items()})
        before = self.result(BEFORE, chances, self.score_utility(model))
        return before, BlockStates.of(model, self._encode(model), QUARTERS)

    def _train(self, original: LanguageModel, states: Tensor, labels: Tensor) -> Tensor:
        """One pass of Adam over shuffled tokens, at a rate that falls linearly."""
        width = states.shape[1]
        lens = torch.zeros(width, width, dtype=states.dtype, device=original.device)
        optimizer = torch.optim.Adam([lens.requires_grad_()])
        order = torch.from_numpy(np.random.default_rng(self.settings.seed).permutation(len(labels)))
        steps = order.tensor_split(math.ceil(len(order) / _STEP_TOKENS))
        for step, chosen in enumerate(steps):
            # Adam moves every entry alike, and an output is the sum over `width` of them.
            optimizer.param_groups[0]["lr"] = self.settings.lr / width * (1 - step / len(steps))
            (-_probe(original, lens, states[chosen], labels[chosen]).mean()).backward()
            optimizer.step()
            optimizer.zero_grad()
        return lens

    def _encode(self, model: LanguageModel) -> list[Tokens]:
        """The forget rows, those that measure utility, and those that the probe trains on."""
        rows = list(map(model.chat.encode, super().test_examples()))
        forgotten = sum(len(row.labels) for row in rows[: len(self.forget)])
        wanted = self.settings.tokens or max(forgotten, _FEWEST_TOKENS)
        pieces = (encode_in_pieces(row, model.chat, model.window) for row in self._retain)
        for row in chain.from_iterable(pieces):
            rows.append(Tokens(row.ids[: row.prompt_length + wanted], row.prompt_length))
            if not (wanted := wanted - len(rows[-1].labels)):
                break
        return rows

    @cached_property
    def _retain(self) -> list[Example]:
        """In a random order, since only the first may be needed."""
        rows = self.retain_sample(self.settings.retain_rows)
        return [rows[i] for i in np.random.default_rng(self.settings.seed).permutation(len(rows))]


def _probe(original: LanguageModel, lens: Tensor, states: Tensor, labels: Tensor) -> Tensor:
    states = states.to(lens.device)
    return read_out(original, states + states @ lens.T, labels)
