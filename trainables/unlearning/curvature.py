"""The loss whose squared gradient is Sophia's Gauss-Newton-Bartlett estimate."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from trainables.unlearning.batch import Batch


def sampled_label_nll(batch: Batch, row_seeds: Sequence[tuple[int, ...]]) -> Tensor:
    """Summed NLL of labels drawn from the model. A row's draw depends on its own seed alone."""
    rows = zip(row_seeds, batch.lengths.tolist(), strict=True)
    uniform = np.concatenate([np.random.default_rng(seed).random(length) for seed, length in rows])
    logprobs = batch.logits.log_softmax(-1)
    cumulative = logprobs.detach().exp().cumsum(-1)
    thresholds = torch.from_numpy(uniform).to(cumulative)[:, None] * cumulative[:, -1:]
    return -logprobs.gather(-1, torch.searchsorted(cumulative, thresholds)).sum()
