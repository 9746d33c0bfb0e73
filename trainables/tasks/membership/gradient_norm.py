"""The gradient-norm attack (arXiv 2402.17012): a row that was trained on moves the weights less."""

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.scoring.labels import logprobs


def gradient_norm(model: LanguageModel, pieces: Sequence[Tokens]) -> float:
    """The mean, over the model's tensors, of the 2-norm of the gradient of one row's mean NLL.

    `pieces` together label the row. As in OpenUnlearning, its last token is left out, and a tensor
    that gets no gradient does not count. The last pass frees each gradient as soon as it is whole,
    so a row of one piece never holds a second copy of the model.
    """
    total = sum(len(piece.labels) for piece in pieces)
    counted, norms = max(1, total - 1), []

    def measure(weight: Tensor) -> None:
        if weight.grad is not None:
            norms.append(torch.linalg.vector_norm(weight.grad, dtype=torch.float64))
            weight.grad = None

    def backward(piece: Tokens, dropped: int) -> None:
        # The CPU's fused attention puts Pythia's gradient off by up to 1% in float32. The plain
        # kernel does not.
        with sdpa_kernel(SDPBackend.MATH) if model.device.type == "cpu" else nullcontext():
            with model.autocast():
                scores = logprobs(model, [piece])
            (-scores[: len(scores) - dropped].sum() / counted).backward()

    for piece in pieces[:-1]:
        backward(piece, 0)
    with ExitStack() as hooks:
        for weight in model.module.parameters():
            hooks.enter_context(weight.register_post_accumulate_grad_hook(measure))
        backward(pieces[-1], total - counted)
    for weight in model.module.parameters():  # Those that only earlier pieces reached.
        measure(weight)
    return fmean(map(float, norms))
