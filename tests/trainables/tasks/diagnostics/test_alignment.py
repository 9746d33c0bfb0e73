"""Each cosine, against one taken with the whole covariance written out."""

import numpy as np
import pytest
import torch
from scipy import linalg, optimize

from trainables.tasks.diagnostics.alignment import alignments

ROWS, COLUMNS = 3, 4


def cosine(one, other):
    return (one * other).sum() / (linalg.norm(one) * linalg.norm(other))


def nearest_in_kl(covariance):
    """The Kronecker product P⁻¹ that minimises tr(PC) − log det P, by a general minimiser."""

    def precision(x):
        left, right = x[: ROWS**2].reshape(ROWS, ROWS), x[ROWS**2 :].reshape(COLUMNS, COLUMNS)
        return np.kron(left @ left.T, right @ right.T)

    def divergence(x):
        return (precision(x) * covariance).sum() - np.linalg.slogdet(precision(x))[1]

    start = np.concatenate([np.eye(ROWS).ravel(), np.eye(COLUMNS).ravel()])
    return linalg.inv(precision(optimize.minimize(divergence, start).x))


def approximations(covariance):
    axes = covariance.reshape(ROWS, COLUMNS, ROWS, COLUMNS)
    left, right = np.einsum("ijkj->ik", axes), np.einsum("ijil->jl", axes)
    basis = np.kron(linalg.eigh(left)[1], linalg.eigh(right)[1])
    # Van Loan and Pitsianis: the nearest Kronecker product is a rearrangement's leading pair.
    u, _, v = linalg.svd(axes.transpose(0, 2, 1, 3).reshape(ROWS**2, COLUMNS**2))
    return {
        "diagonal": np.diag(np.diag(covariance)),
        "shampoo": np.kron(linalg.sqrtm(left), linalg.sqrtm(right)),
        "kl_shampoo": nearest_in_kl(covariance),
        "soap": basis @ np.diag(np.diag(basis.T @ covariance @ basis)) @ basis.T,
        "optimal_kronecker": np.kron(u[:, 0].reshape(ROWS, ROWS), v[0].reshape(COLUMNS, COLUMNS)),
    }


@pytest.mark.parametrize("seed", range(2))
def test_against_the_whole_covariance(seed):
    generator = np.random.default_rng(seed)
    flat = generator.normal(size=(20, 12)) @ generator.normal(size=(12, 12)) / 3
    covariance = flat.T @ flat / len(flat)
    expected = {name: cosine(covariance, each) for name, each in approximations(covariance).items()}
    gradients = torch.from_numpy(flat).reshape(-1, ROWS, COLUMNS)
    assert alignments(gradients) == pytest.approx(expected, abs=2e-4)
    assert alignments(1e-20 * gradients.mT.float()) == pytest.approx(expected, abs=2e-4)


def test_singular_factors():
    """Gradients along one outer product have a covariance that is a Kronecker product."""
    outer = torch.outer(torch.tensor([1.0, 2, 0]), torch.tensor([1.0, -1, 3, 2]))
    found = alignments(torch.stack([outer, -2 * outer]))
    assert found.pop("diagonal") == pytest.approx(float(outer.square().norm() / outer.norm() ** 2))
    assert list(found.values()) == pytest.approx([1] * 4)
