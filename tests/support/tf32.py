"""TF32's rounding on CPU, and how far it moves an optimizer's update on real gradients.

`python -m tests.support.tf32` prints that for the last block of SmolLM2, on TOFU's rows.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.speed.setting import load, tofu_folder
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.optim.kl_shampoo import KLShampoo
from trainables.optim.soap import Soap
from trainables.unlearning.passes import lazy_batch

_PRODUCTS = ("mm", "bmm", "addmm", "addmm_", "baddbmm", "baddbmm_")


def round_to_tf32(values):
    """To the nearest number with 10 bits of mantissa."""
    return ((values.contiguous().view(torch.int32) + 2**12) & -(2**13)).view(torch.float32)


class EmulatedTf32(TorchDispatchMode):
    """Rounds the inputs of each float32 product that CUDA would give to its tensor cores."""

    def __init__(self, everywhere=False):
        super().__init__()
        self.everywhere, self.rounded = everywhere, 0

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        allowed = self.everywhere or torch.backends.cuda.matmul.fp32_precision == "tf32"
        if allowed and operator.overloadpacket.__name__ in _PRODUCTS:
            self.rounded += 1
            arguments = (*arguments[:-2], *map(round_to_tf32, arguments[-2:]))
        return operator(*arguments, **(keywords or {}))


def block_gradients(model, episode, block, rows, steps=22):
    """GradDiff's gradients of one block's matrices, on other rows at each step."""
    matrices = [weight for weight in model.blocks[block].parameters() if weight.ndim == 2]
    model.module.requires_grad_(False)
    for weight in matrices:
        weight.requires_grad_()

    def nll(side, step):
        tokens = [model.chat.encode(row) for row in side[step::steps][:rows]]
        return lazy_batch(model, tokens, tokens).nll()

    losses = (nll(episode.retain, step) - nll(episode.forget, step) for step in range(steps))
    return [torch.autograd.grad(loss, matrices) for loss in losses]


def update_errors(optimizer_class, gradients, **keywords):
    """Relative changes of the summed update: from bfloat16 gradients, and then from TF32."""

    def update(dtype, tf32=False, everywhere=False):
        weights = [torch.zeros_like(gradient) for gradient in gradients[0]]
        groups = [{"params": weights, "tf32": tf32}]
        optimizer = optimizer_class(groups, lr=1.0, weight_decay=0.0, **keywords)
        for step in gradients:
            norm = torch.nn.utils.get_total_norm(step)  # Clipping comes after the rounding.
            for weight, gradient in zip(weights, step, strict=True):
                weight.grad = gradient.to(dtype).float() / norm
            with EmulatedTf32(everywhere):
                optimizer.step()
        return torch.cat([weight.flatten() for weight in weights])

    usual = update(torch.bfloat16)
    others = {
        "bfloat16 gradients": update(torch.float32),
        "tf32": update(torch.bfloat16, tf32=True),
        "tf32 everywhere": update(torch.bfloat16, everywhere=True),
    }
    return {name: float((other - usual).norm() / usual.norm()) for name, other in others.items()}


if __name__ == "__main__":
    recorded = block_gradients(load(), *Tofu(data=tofu_folder()).episodes(), block=-1, rows=2)
    print("soap", update_errors(Soap, recorded, max_precond_dim=576), flush=True)
    # As under `routing: released`, it takes only the attention's matrices.
    print("kl_shampoo", update_errors(KLShampoo, [step[:4] for step in recorded]))
