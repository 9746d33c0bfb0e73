"""Group Relative Policy Optimization (arXiv 2402.03300), without a KL term.

Each batch of samples makes one step, so the probability ratio is 1 and its clipping never acts.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from search_spaces import mathematics
from trainables.benchmarks.mathematics.problems import Problem
from trainables.engines.plain import Engine
from trainables.interfaces import BarePrompt
from trainables.method import Context
from trainables.modeling.labels import logprobs
from trainables.reasoning.drill import Drill
from trainables.reasoning.samples import replies
from trainables.training.stepping import take_step


def advantages(rewards: NDArray[np.float64]) -> NDArray[np.float64]:
    """(problems, generations): standard scores within each problem, with TRL's 1e-4."""
    spread = rewards.std(1, ddof=1, keepdims=True)
    return (rewards - rewards.mean(1, keepdims=True)) / (spread + 1e-4)


class Grpo(Drill):
    def __init__(self, context: Context, **settings: Any) -> None:
        self.settings = mathematics.Grpo(**settings)
        super().__init__(context, self.settings.epoch_steps)

    def learn(
        self, engine: Engine, problems: Sequence[Problem], lr: float, random: np.random.Generator
    ) -> dict[str, float]:
        context, model, own = self.context, self.context.model, self.settings
        asked = [problem for problem in problems for _ in range(own.generations)]
        prompts = [model.chat.prompt(BarePrompt(problem.question)) for problem in asked]
        rows = replies(context, prompts, own.max_new_tokens, own, random)
        verdicts = [
            problem.accepts(model.chat.decode(row.labels))
            for row, problem in zip(rows, asked, strict=True)
        ]
        # One rank's verdicts, since a check may run out of time on one machine and not another.
        rewards = np.array(context.world.gather(verdicts)[0], float).reshape(len(problems), -1)
        gains, lengths = advantages(rewards), np.array([len(row.labels) for row in rows])
        weights = gains.flatten() / lengths / len(rows)
        # Samples with no advantage add nothing. If none has any, the optimizer gets zeros.
        used = weights.nonzero()[0] if weights.any() else np.array([lengths.argmin()])

        def loss(part: Sequence[int]) -> Tensor:
            mine = used[list(part)]
            values = logprobs(model, [rows[i] for i in mine], own.temperature)
            return -(values * values.new_tensor(weights[mine].repeat(lengths[mine]))).sum()

        return take_step(context, engine, len(used), loss, lr) | {
            "reward": rewards.mean(),
            "mixed_groups": gains.any(1).mean(),
            "sample_tokens": lengths.mean(),
        }
