"""The private names of PyTorch that `torch_compat` relies on."""

import inspect

import pytest
import torch
from torch import nn

from trainables.optim import torch_compat


def test_the_foreach_operations_change_each_tensor_in_place():
    tensors = [torch.zeros(1), torch.zeros(2)]
    torch_compat.foreach_copy_(tensors, [torch.tensor([1.0]), torch.tensor([2.0, 3.0])])
    torch_compat.foreach_mul_(tensors, 10)
    torch_compat.foreach_add_(tensors, [torch.ones(1), torch.ones(2)], alpha=-2)
    assert [tensor.tolist() for tensor in tensors] == [[8], [18, 28]]


def test_convolutions_share_a_base_that_linear_maps_lack():
    assert issubclass(nn.Conv1d, torch_compat.ConvNd)
    assert issubclass(nn.ConvTranspose2d, torch_compat.ConvNd)
    assert not issubclass(nn.Linear, torch_compat.ConvNd)


@pytest.mark.slow
def test_a_sharded_optimizer_keeps_its_local_one_as_optim():
    from torch.distributed.optim import ZeroRedundancyOptimizer

    assert "self.optim.step(" in inspect.getsource(ZeroRedundancyOptimizer)
