"""Eigenbases of Shampoo's factors, the left GGᵀ and the right GᵀG.

Any basis of a factor's null space is an eigenbasis, and LAPACK picks one from rounding noise. SOAP
and KL-Shampoo scale entries in that basis, so the noise would steer their updates. The functions
here pick one that depends only on what the gradients do span.
"""

import torch
from torch import Tensor

from trainables.optim.matrix import Shapes, State

SIDES = ("left", "right")

NULL = torch.finfo(torch.float32).eps
"""Eigenvalues below this share of the largest count as zero; float64 runs the same algorithm."""


def square_shapes(rows: int, columns: int, *names: str) -> Shapes:
    """The shapes of `left_<name>` (rows, rows) and `right_<name>` (columns, columns)."""
    axes = zip(SIDES, (rows, columns), strict=True)
    return {f"{side}_{name}": (axis, axis) for side, axis in axes for name in names}


def oriented(side: str, matrix: Tensor) -> Tensor:
    """A view of (batch, rows, columns) whose rows run along `side`."""
    return matrix if side == "left" else matrix.mT


def accumulate(factor: Tensor, matrix: Tensor, beta: float) -> None:
    """In place, factor ← β·factor + (1−β)·XXᵀ, for (batch, m, m) and X (batch, m, n)."""
    factor.baddbmm_(matrix, matrix.mT, beta=beta, alpha=1 - beta)


def rotate(matrix: Tensor, state: State, back: bool = False) -> Tensor:
    """Q_LᵀXQ_R, or Q_L X Q_Rᵀ going back; a side without a basis is left as it is."""
    if (left := state.get("left_basis")) is not None:
        matrix = (left if back else left.mT) @ matrix
    if (right := state.get("right_basis")) is not None:
        matrix = matrix @ (right.mT if back else right)
    return matrix


def thin_svd(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """U (batch, m, k), Σ (batch, k) and Vᵀ (batch, k, n), with k = min(m, n)."""
    # CUDA's default driver is an approximate iteration.
    return torch.linalg.svd(matrix, full_matrices=False, driver="gesvd" if matrix.is_cuda else None)


def init_bases(gradient: Tensor, state: State) -> None:
    """Fills the bases that `state` has with the eigenvectors of GGᵀ and GᵀG, largest first."""
    if not any(f"{side}_basis" in state for side in SIDES):
        return
    # These are G's singular vectors; forming the factors first would square the condition number.
    left, values, right = thin_svd(gradient)
    spanned = values > NULL**0.5 * values[:, :1]
    for side, vectors in zip(SIDES, (left, right.mT), strict=True):
        if (basis := state.get(f"{side}_basis")) is not None:
            basis.copy_(_complete_basis(vectors, spanned))


def _complete_basis(vectors: Tensor, spanned: Tensor) -> Tensor:
    """A basis (batch, m, m) starting with the `spanned` (batch, k) of `vectors` (batch, m, k)."""
    batch, size, count = vectors.shape
    if count == size and spanned.all():
        return vectors
    # Fixed random columns are independent of any span; coordinate axes may lie inside it.
    generator = torch.Generator().manual_seed(0)
    filler = torch.randn(size, size, generator=generator, dtype=torch.float32, device="cpu")
    columns = filler.to(vectors).repeat(batch, 1, 1)
    columns[..., :count] = vectors.where(spanned[:, None], columns[..., :count])
    # A zero gradient gets the coordinate axes in reverse, as from the references' eigh and flip.
    axes = torch.eye(size, dtype=vectors.dtype, device=vectors.device).flip(1)
    return torch.linalg.qr(columns).Q.where(spanned[:, :1, None], axes)


def above_noise(eigenvalues: Tensor) -> Tensor:
    """Which estimates in (batch, m) stand clear of the few roundings that went into them."""
    return eigenvalues > 8 * NULL * eigenvalues.amax(-1, keepdim=True)


def power_iteration(product: Tensor, basis: Tensor) -> Tensor:
    """One power iteration: the orthogonal QR factor of `product` = LQ, all (batch, m, m).

    Where a column of LQ adds nothing to those before it, Q's own column takes its place.
    """
    packed, reflectors = torch.geqrf(product)
    independent = above_noise(packed.diagonal(dim1=-2, dim2=-1).abs())
    if independent.all():
        return torch.linalg.householder_product(packed, reflectors)
    return torch.linalg.qr(product.where(independent[:, None], basis)).Q
