"""JensUn: unlearning by the Jensen-Shannon divergence (arXiv 2509.02820)."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from search_spaces.errors import BadInput
from trainables.method import Context
from trainables.unlearning.batch import Batch
from trainables.unlearning.descent import Descent


def jensun(
    forget: Batch,
    retain: Batch,
    *,
    target: Sequence[int],
    alpha: float,
    gamma: float,
    retain_loss: str,
) -> dict[str, Tensor]:
    """γ·E_f JS(p, onehot(t)) + α·E_r JS(p, p₀), over tokens. t cycles `target` along each answer.

    The first divergence depends only on t's probability q: ln 2 + ½·(q·ln q − (1 + q)·ln(1 + q)).
    """
    cycled = [target[i % len(target)] for length in forget.lengths.tolist() for i in range(length)]
    log_q = forget.logprobs_of(forget.labels.new_tensor(cycled))
    q = log_q.exp()
    divergences = math.log(2) + (q * log_q - (1 + q) * q.log1p()) / 2
    return {
        "forget": gamma * forget.token_mean(divergences),
        "retain": alpha * retain.loss(retain_loss),
    }


class JensUn(Descent):
    """`jensun`, with its target's text in the model's own tokens."""

    def __init__(self, context: Context, target: str, **settings: Any) -> None:
        if not (ids := context.model.chat.text_encoder.encode(target)):
            raise BadInput(f"method.target: the tokenizer makes no token of {target!r}; give words")
        super().__init__(context, partial(jensun, target=ids, **settings))
