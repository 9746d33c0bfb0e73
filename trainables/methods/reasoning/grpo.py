"""Group Relative Policy Optimization (arXiv 2402.03300), without a KL term.

Each batch of samples makes one step, so the probability ratio is 1 and its clipping never acts.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from search_spaces.schema.methods.reasoning.grpo import GrpoSettings
from trainables.benchmarks.mathematics.problems import Problem
from trainables.interfaces import BarePrompt
from trainables.methods.reasoning.base import ReasoningMethod
from trainables.methods.reasoning.samples import sample_solutions
from trainables.modeling.scoring.labels import logprobs
from trainables.training.step import take_step


def advantages(rewards: NDArray[np.float64]) -> NDArray[np.float64]:
    """(problems, generations): standard scores within each problem, with TRL's 1e-4."""
    spread = rewards.std(1, ddof=1, keepdims=True)
    return (rewards - rewards.mean(1, keepdims=True)) / (spread + 1e-4)


class Grpo(ReasoningMethod):
    """Samples a group of solutions to each problem, and reinforces those above the group's mean."""

    schema = GrpoSettings
    settings: GrpoSettings

    def learn(self, problems: Sequence[Problem], lr: float, random: Generator) -> dict[str, float]:
        context, model, settings = self.context, self.context.model, self.settings
        repeated = [problem for problem in problems for _ in range(settings.generations)]
        prompts = [model.chat.prompt(BarePrompt(problem.question)) for problem in repeated]
        rows = sample_solutions(context, prompts, settings, random)
        texts = [model.chat.decode(row.labels) for row in rows]
        correct = [problem.accepts(text) for problem, text in zip(repeated, texts, strict=True)]
        # All use rank 0's, since a check may run out of time on one machine and not another.
        rewards = np.array(context.world.gather(correct)[0], float).reshape(len(problems), -1)
        if settings.shuffle_rewards:
            rewards = random.permuted(rewards)
        group_advantages, lengths = advantages(rewards), np.array([len(row.labels) for row in rows])
        weights = group_advantages.flatten() / lengths / len(rows)
        # Samples with no advantage add nothing. If none has any, the optimizer gets zeros.
        used = weights.nonzero()[0] if weights.any() else np.array([lengths.argmin()])

        def loss(part: list[int]) -> Tensor:
            values = logprobs(model, [rows[i] for i in part], settings.temperature)
            return -(values * values.new_tensor(weights[part].repeat(lengths[part]))).sum()

        return take_step(context, self._engine, used.tolist(), loss, lr) | {
            "reward": rewards.mean(),
            "mixed_groups": group_advantages.any(1).mean(),
            "sample_tokens": lengths.mean(),
        }
