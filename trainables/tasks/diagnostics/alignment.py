"""Frobenius cosines between C = E[vec G vec Gᵀ] and its approximations, without forming C.

`gradients` is always (samples, rows, columns).
"""

from collections.abc import Callable

import torch
from torch import Tensor

_ROUNDS, _TOLERANCE = 50, 1e-4
# A share of a factor's mean eigenvalue. Few tokens leave the factors singular.
_DAMPING = 1e-6


def alignments(gradients: Tensor) -> dict[str, float]:
    """⟨C, Ĉ⟩ / (‖C‖‖Ĉ‖) for the approximation Ĉ that each kind of optimizer makes.

    ‖C‖ comes from the samples' Gram matrix. SOAP's Ĉ is diagonal in the eigenbasis of Shampoo's
    factors, and `optimal_kronecker` is the nearest L⊗R, found by power iteration.
    """
    gradients = gradients.double()
    gradients = gradients / gradients.norm()
    flat = gradients.flatten(1)
    size = (flat @ flat.T).norm() / len(flat)
    left, right = (torch.linalg.eigh(_moment(g, g)) for g in (gradients, gradients.mT))
    projections = {
        "diagonal": _onto_diagonal(gradients),
        "shampoo": _onto_kronecker(gradients, _root(*left), _root(*right)),
        "kl_shampoo": _onto_kronecker(gradients, *_fixed_point(gradients, _inverse)),
        "soap": _onto_diagonal(left.eigenvectors.T @ gradients @ right.eigenvectors),
        "optimal_kronecker": _onto_kronecker(gradients, *_fixed_point(gradients, lambda f: f)),
    }
    return {name: float(length / size) for name, length in projections.items()}


def _onto_diagonal(gradients: Tensor) -> Tensor:
    """⟨C, D⟩/‖D‖, where D is C's own diagonal."""
    return gradients.square().mean(0).norm()


def _onto_kronecker(gradients: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """⟨C, L⊗R⟩/‖L⊗R‖, by ⟨C, L⊗R⟩ = E tr(GᵀLGR)."""
    product = (left * _moment(gradients @ right, gradients)).sum()
    return product / (left.norm() * right.norm())


def _fixed_point(gradients: Tensor, weight: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """The fixed point of L ∝ E[G·weight(R)·Gᵀ] and R ∝ E[Gᵀ·weight(L)·G]."""
    right = torch.eye(gradients.shape[2]).to(gradients)
    for _ in range(_ROUNDS):
        left = _moment(gradients @ weight(right), gradients)
        left /= left.norm()
        earlier, right = right, _moment(gradients.mT @ weight(left), gradients.mT)
        right /= right.norm()
        if (right - earlier).norm() < _TOLERANCE:
            break
    return left, right


def _moment(one: Tensor, other: Tensor) -> Tensor:
    """E[one·otherᵀ]"""
    return torch.einsum("sik,sjk->ij", one, other) / len(one)


def _root(values: Tensor, vectors: Tensor) -> Tensor:
    return (vectors * values.clamp(min=0).sqrt()) @ vectors.T


def _inverse(factor: Tensor) -> Tensor:
    damping = _DAMPING * factor.diagonal().mean() * torch.eye(len(factor)).to(factor)
    return torch.cholesky_inverse(torch.linalg.cholesky(factor + damping))
