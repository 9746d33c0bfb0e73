"""The output head, a slice at a time, so that logits over a whole batch never exist at once."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from search_spaces.errors import BadInput

Head = Callable[[Tensor], Tensor]

# Logits in one slice. On CPU a slice should stay in a core's own cache.
_CPU_SLICE = 2**18
_SLICE = 2**26
_CPU_ROWS = 512


def check_token_range(highest: int, vocabulary: int) -> None:
    """Refuse a token id that the model has no embedding or logit for."""
    if highest >= vocabulary:
        raise BadInput(
            f"the tokenizer gives the token {highest}, but the model's vocabulary has only "
            f"{vocabulary}; use the model's own tokenizer, or resize its embeddings and save it"
        )


def label_logprobs(head: Head, states: Tensor, labels: Tensor, vocabulary: int) -> Tensor:
    """Differentiable log p(label): states (n, d) and labels (n,) → (n,), in float32 or wider."""
    check_token_range(int(labels.max()) if len(labels) else 0, vocabulary)
    if _is_plain_cpu_matrix(head, states):
        return _LabelLogprobs.apply(states, head.weight, labels)  # type: ignore[attr-defined]

    def of_slice(states: Tensor, labels: Tensor) -> Tensor:
        return upcast(head(states)).log_softmax(-1).gather(-1, labels[:, None])[:, 0]

    rows = max(1, _SLICE // vocabulary)
    slices = zip(states.split(rows), labels.split(rows), strict=True)
    return torch.cat([checkpoint(of_slice, *part, use_reentrant=False) for part in slices])


@torch.no_grad()
def token_statistics(
    head: Head, states: Tensor, at: Tensor, labels: Tensor, vocabulary: int, moments: bool
) -> Tensor:
    """Score labels (n,), where `states[at[i]]` predicts label i. Labels may share a state.

    Returns (4, n): log p(label), whether it is the likeliest token, and the mean and variance of
    log p under the predicted distribution (NaN without `moments`).
    """
    check_token_range(int(labels.max()) if len(labels) else 0, vocabulary)
    is_plain = _is_plain_cpu_matrix(head, states)
    rows = _CPU_ROWS if is_plain else max(1, _SLICE // vocabulary)
    results = torch.full((4, len(labels)), torch.nan, dtype=torch.float64, device=states.device)
    tiles: Iterable[Tensor]
    for start in range(0, len(states), rows):
        part = states[start : start + rows]
        chosen = ((at >= start) & (at < start + rows)).nonzero()[:, 0]
        if is_plain:
            tiles = (part @ tile.T for tile in _tiles(head.weight, len(part)))  # type: ignore[attr-defined]
        else:
            tiles = [upcast(head(part)).clone()]
        results[:, chosen] = _tile_statistics(tiles, at[chosen] - start, labels[chosen], moments)
    return results


def _tile_statistics(tiles: Iterable[Tensor], at: Tensor, labels: Tensor, moments: bool) -> Tensor:
    """Compute `token_statistics` from the logits of consecutive tiles of the vocabulary.

    Each tile (states, tile size) is reduced to its maximum m and to the sums of e^z, z·e^z and
    z²·e^z, where z = logit − m. Those are merged as in an online softmax. Tiles are overwritten.
    """
    tops, sums, first = [], [], 0
    label_logit = torch.full((len(labels),), torch.nan, dtype=torch.float64, device=labels.device)
    tile_of, is_tile_max = torch.zeros_like(labels), torch.zeros_like(labels, dtype=torch.bool)
    for number, logits in enumerate(tiles):
        inside = ((labels >= first) & (labels < first + logits.shape[1])).nonzero()[:, 0]
        if len(inside):
            rows, columns = at[inside], labels[inside] - first
            label_logit[inside] = logits[rows, columns].double()
            tile_of[inside], is_tile_max[inside] = number, logits[rows].argmax(1) == columns
        first += logits.shape[1]
        tops.append(logits.amax(1))
        shifted = logits.sub_(tops[-1][:, None])
        if moments:
            weights = shifted.exp()
            shifted.clamp_(min=-1e4)  # A masked logit has weight 0, and 0 × ∞ is NaN.
            powers = [weights.sum(1), weights.mul_(shifted).sum(1), weights.mul_(shifted).sum(1)]
            sums.append(torch.stack(powers))
        else:
            sums.append(shifted.exp_().sum(1)[None])
    top, total = torch.stack(tops).double(), torch.stack(sums, 1).double()
    log_normaliser = (top + total[0].log()).logsumexp(0)
    mean = variance = torch.full_like(log_normaliser, torch.nan)
    if moments:
        # Within a tile, log p = (logit − top) + shift.
        shift = top - log_normaliser
        mean = (shift.exp() * (total[1] + shift * total[0])).sum(0)
        delta = shift - mean
        variance = (shift.exp() * (total[2] + 2 * delta * total[1] + delta**2 * total[0])).sum(0)
    correct = is_tile_max & (top.argmax(0)[at] == tile_of)
    return torch.stack([label_logit - log_normaliser[at], correct, mean[at], variance[at]])


def upcast(values: Tensor) -> Tensor:
    """The values in float32, or as they are if they are wider."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def _is_plain_cpu_matrix(head: Head, states: Tensor) -> bool:
    return (
        type(head) is torch.nn.Linear
        and head.bias is None
        and states.is_cpu
        and not torch.is_autocast_enabled("cpu")
    )


def _tiles(matrix: Tensor, rows: int) -> tuple[Tensor, ...]:
    return matrix.split(max(256, _CPU_SLICE // rows))


class _LabelLogprobs(torch.autograd.Function):
    """log softmax(states · weightᵀ)[label] on CPU, a tile of the vocabulary at a time.

    It keeps one exponentiated copy of the logits, where autograd would pass through four. The
    gradient of the logits is onehot(label) − softmax, which is applied without being formed.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, labels: Tensor) -> Tensor:
        ctx.exponentials, tops, sums = [], [], []
        for tile in _tiles(weight, len(states)):
            logits = states @ tile.T
            tops.append(logits.amax(1))
            sums.append(logits.sub_(tops[-1][:, None]).exp_().sum(1))
            if any(ctx.needs_input_grad):
                ctx.exponentials.append(logits)
        top = torch.stack(tops)
        log_normaliser = (top + torch.stack(sums).log()).logsumexp(0)
        ctx.save_for_backward(states, weight, labels, (top - log_normaliser).exp())
        return (states * weight[labels]).sum(1) - log_normaliser

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        states, weight, labels, scales = ctx.saved_tensors
        states_grad = grad[:, None] * weight[labels]
        weight_grad = torch.empty_like(weight) if ctx.needs_input_grad[1] else None
        first = 0
        for exponentials, scale in zip(ctx.exponentials, scales * -grad, strict=True):
            tile = slice(first, first := first + exponentials.shape[1])
            states_grad.addcmul_(exponentials @ weight[tile], scale[:, None])
            if weight_grad is not None:
                torch.mm(exponentials.T, states * scale[:, None], out=weight_grad[tile])
        if weight_grad is not None:
            weight_grad.index_add_(0, labels, grad[:, None] * states)
        return states_grad, weight_grad, None
