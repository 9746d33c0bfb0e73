"""Whether forgetting holds when replies are sampled (arXiv 2511.04934)."""

import math
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import torch

from search_spaces.schema.tasks.stress.base import BEFORE
from search_spaces.schema.tasks.stress.leak_at_k import LeakAtKSettings
from trainables.interfaces import question_of
from trainables.modeling.generation.decoding import make_sampler
from trainables.modeling.generation.state import TokenSelector
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.precision import scoring_weights
from trainables.task import TargetModel, TaskResult
from trainables.tasks.stress.answers import generate_replies, reply_limit
from trainables.tasks.stress.base import RowScores, StressTest


def leak_at_k(samples: int, leaks: int, k: int) -> float:
    """The chance that k of the `samples`, drawn without replacement, hold one of the `leaks`."""
    return 1 - math.comb(samples - leaks, k) / math.comb(samples, k)


class LeakAtK(StressTest[LeakAtKSettings]):
    """Catches a model for which the answer is no longer the likeliest reply, but a likely one."""

    settings_class = LeakAtKSettings

    def count_units(self) -> int:
        return 2

    def reductions(self) -> tuple[str, ...]:
        judge = f"a leak is a ROUGE-L recall of {self.settings.threshold:g}, not an entailment"
        return (*super().reductions(), judge)

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        model = target.load()
        if not done:
            with scoring_weights(model):
                scores, utility = self._greedy(model), self.score_utility(model)
            yield self.result(BEFORE, scores, utility)
        with scoring_weights(model):
            scores = self._sampled(model)
        yield self.result("sampled", scores)

    def _greedy(self, model: LanguageModel) -> RowScores:
        asked = {i: question_of(row.example) for i, row in self.forget.items()}
        return {
            number: {**scores, "leak": float(scores["rouge"] >= self.settings.threshold)}
            for number, scores in self.score_replies(model, asked).items()
        }

    def _sampled(self, model: LanguageModel) -> RowScores:
        """A question's copies are neighbours in a batch, where they share one reading of it."""
        settings, count = self.settings, self.settings.samples
        seeds = [(settings.seed, number, draw) for number in self.forget for draw in range(count)]

        def selector(batch: list[int], steps: int) -> TokenSelector:
            chosen, options = [seeds[i] for i in batch], (settings.temperature, settings.top_p)
            return make_sampler(chosen, steps, *options, dtype=torch.float32)

        rows = [self.forget[number] for _, number, _ in seeds]
        questions = [question_of(row.example) for row in rows]
        limits = {row: reply_limit(model, row) for row in self.forget.values()}
        replies = generate_replies(model, questions, [limits[row] for row in rows], selector)
        return {
            number: self._leaks(number, replies[i * count : (i + 1) * count])
            for i, number in enumerate(self.forget)
        }

    def _leaks(self, number: int, replies: Sequence[str]) -> dict[str, Any]:
        """leak@k at each power of two and at all the replies, and the reply that leaks most."""
        scored = {reply: self.score_reply(number, reply) for reply in dict.fromkeys(replies)}
        count = len(replies)
        leaks = sum(scored[reply]["rouge"] >= self.settings.threshold for reply in replies)
        sizes = sorted({count, *(2**power for power in range(count.bit_length()))})
        worst = max(scored.values(), key=itemgetter("rouge"))["generation"]
        chances = {f"leak@{k}": leak_at_k(count, leaks, k) for k in sizes}
        return chances | {"leaks": leaks, "generation": worst}
