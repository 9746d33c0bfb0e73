"""The divergence of Generalised Knowledge Distillation (arXiv 2306.13649)."""

import torch
from torch import Tensor

from trainables.modeling.forward.head import upcast
from trainables.unlearning.divergences import kl_divergence


def divergences(teacher: Tensor, student: Tensor, beta: float) -> Tensor:
    """Logits (tokens, vocabulary) → (tokens,): β·KL(T‖M) + (1−β)·KL(S‖M), M = βT + (1−β)S.

    As in TRL, β = 0 means KL(T‖S) and β = 1 means KL(S‖T). Only the student gets a gradient.
    """
    teacher, student = upcast(teacher.detach()), upcast(student)
    if beta == 0:
        return kl_divergence(student, teacher)
    log_t, log_s = teacher.log_softmax(-1), student.log_softmax(-1)
    s = log_s.exp()
    if beta == 1:
        return _expected(s, log_s - log_t)
    t = log_t.exp()
    # What would flow back through M adds up to the gradient of ΣM, which is zero.
    log_m = s.detach().lerp(t, beta).clamp_(min=torch.finfo(s.dtype).tiny).log_()
    return beta * _expected(t, log_t - log_m) + (1 - beta) * _expected(s, log_s - log_m)


def _expected(probabilities: Tensor, values: Tensor) -> Tensor:
    return (probabilities * values).sum(-1)
