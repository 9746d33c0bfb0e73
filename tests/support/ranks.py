"""Running a test's function on the ranks of a real process group."""

import gc
import os
import pkgutil

import torch
import torch.distributed as dist

from trainables.distributed import World


def on_ranks(function, size, folder):
    """What `function(world, folder)` returns on each rank. `function` is an import path.

    Ranks are spawned. Forked ones would agree by accident, on seeds and on the order of sets.
    """
    torch.multiprocessing.spawn(_rank, (size, function, folder), nprocs=size)
    return [torch.load(folder / f"{rank}.pt") for rank in range(size)]


def _rank(rank, size, function, folder):
    gc.disable()
    function = pkgutil.resolve_name(function)
    gc.freeze()  # So that no collection of garbage searches all that was imported.
    gc.enable()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = dist.FileStore(str(folder / "store"), size)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
    torch.save(function(World(rank, size), folder), folder / f"{rank}.pt")
    dist.destroy_process_group()
