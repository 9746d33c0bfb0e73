"""CPU seconds a step of our SOAP and pytorch-optimizer's, on the block matrices of pythia-14m."""

import time

import torch
from pytorch_optimizer import SOAP

from trainables.optim.soap import Soap

HIDDEN = 128
SHAPES = [(3 * HIDDEN, HIDDEN), (HIDDEN, HIDDEN), (4 * HIDDEN, HIDDEN), (HIDDEN, 4 * HIDDEN)] * 6
CALLS = 21  # The call that finds the bases, then 20 steps with two refreshes.


def measure(max_precond_dim: int = HIDDEN) -> dict[str, float]:
    """The default axis limit is the one a sweep uses; 4 × HIDDEN rotates both sides."""
    ours, theirs = ([torch.zeros(shape) for shape in SHAPES] for _ in range(2))
    optimizers = {
        "ours": Soap(ours, max_precond_dim=max_precond_dim),
        "pytorch_optimizer": SOAP(theirs, max_precondition_dim=max_precond_dim),
    }
    seconds = dict.fromkeys(optimizers, 0.0)
    generator = torch.Generator().manual_seed(0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for call in range(CALLS):
            for one, other in zip(ours, theirs, strict=True):
                one.grad = other.grad = torch.randn(one.shape, generator=generator)
            # Whichever goes first finds the gradients in the cache, so they take turns.
            for name in sorted(optimizers, reverse=call % 2 == 1):
                start = time.process_time()
                optimizers[name].step()
                seconds[name] += (time.process_time() - start) / CALLS
    finally:
        torch.set_num_threads(threads)
    return seconds


if __name__ == "__main__":
    for limit in (HIDDEN, 4 * HIDDEN):
        for name, seconds in measure(limit).items():
            print(f"max_precond_dim {limit}: {name:<18}{seconds:.4f} CPU s a step")
