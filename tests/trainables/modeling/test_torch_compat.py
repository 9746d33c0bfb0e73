"""These fail when torch changes what `torch_compat.py` relies on."""

import pytest
import torch

from trainables.modeling.torch_compat import host_operations

VALUES = torch.ones(3)


@pytest.mark.parametrize(
    "work",
    [
        lambda: bool(VALUES.all()),
        VALUES.nonzero,
        lambda: VALUES[VALUES > 0],
        lambda: torch.tensor([1.0]),
        lambda: VALUES.to("meta"),
    ],
)
def test_what_passes_through_the_host_is_found(work):
    assert host_operations(work, VALUES.device)


def test_arithmetic_is_not():
    assert not host_operations(lambda: (2 * VALUES).softmax(0) + torch.arange(3), VALUES.device)
