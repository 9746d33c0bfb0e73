import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def train():
    """Runs an optimizer over given gradients, one list a step, and returns the weights."""

    def run(build, gradients, start=0.5):
        weights = [torch.full_like(gradient, start) for gradient in gradients[0]]
        optimizer = build(weights)
        for step in gradients:
            for weight, gradient in zip(weights, step, strict=True):
                weight.grad = gradient.clone()
            optimizer.step()
        return weights

    return run
