"""UNDIAL: Self-Distillation with Adjusted Logits (arXiv 2402.10052)."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from trainables.unlearning.batch import Batch


def undial(
    forget: Batch, retain: Batch, *, alpha: float, gamma: float, beta: float, retain_loss: str
) -> dict[str, Tensor]:
    """γ·E_f H(q, p) + α·NLL_r, over tokens. q = softmax(z₀ − β·onehot(label)) of logits z."""
    teacher, labels = forget.reference_logits, forget.labels[:, None]
    target = teacher.scatter(1, labels, teacher.gather(1, labels) - beta).softmax(-1)
    losses = cross_entropy(forget.logits, target, reduction="none")
    terms = {"forget": gamma * forget.token_mean(losses)}
    return terms | {"retain": alpha * retain.loss(retain_loss)} if alpha else terms
