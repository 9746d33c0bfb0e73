"""What one micro-step contributes to the gradient."""

from torch import Tensor

from trainables.errors import Diverged
from trainables.unlearning.batch import Batch

EPSILON = 1e-8


def nll(batch: Batch, length_normalized: bool) -> Tensor:
    """The mean over rows of each row's mean cross-entropy, or else the mean over all tokens."""
    if not length_normalized:
        return batch.nll()
    return -batch.row_mean(batch.row_sums(batch.logprobs) / batch.lengths)


def normalised_difference(retain: Tensor, forget: Tensor | None) -> Tensor:
    """g_R/‖g_R‖ − g_F/‖g_F‖, each (all trained weights,). There is no g_F during a cooldown."""
    return _unit(retain) if forget is None else _unit(retain).sub_(_unit(forget))


def _unit(gradient: Tensor) -> Tensor:
    # On CPU, `norm` adds in one float32 and loses digits over millions of entries; `sum` does not.
    norm = gradient.square().sum().sqrt()
    if not norm.isfinite():
        raise Diverged(f"the gradient's norm is {norm}")
    return gradient / (norm + EPSILON)
