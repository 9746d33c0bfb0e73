"""CE-U: Cross Entropy Unlearning (arXiv 2503.01224)."""

import math

from torch import Tensor
from torch.nn.functional import cross_entropy

from trainables.unlearning.batch import Batch


def ceu(forget: Batch, retain: Batch, *, skip_tokens: int) -> dict[str, Tensor]:
    """E_f H(q, p), over tokens, where q is the model's own distribution without the label."""
    target = forget.logits.detach().scatter(1, forget.labels[:, None], -math.inf).softmax(-1)
    losses = cross_entropy(forget.logits, target, reduction="none")
    return {"forget": forget.token_mean(losses, skip=skip_tokens)}
