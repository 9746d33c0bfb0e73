"""Setting up the caller's own process as a trial's only rank."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
import torch
import torch.distributed as dist
from transformers import logging

from search_spaces.schema.train import Hardware
from trainables.modeling.devices import select_device
from trainables.modeling.model_cache import ModelCache


def has_gpu() -> bool:
    return torch.cuda.is_available()


@contextmanager
def as_only_rank(hardware: Hardware) -> Iterator[ModelCache]:
    """Until exit, have the threads and the process group that a sweep's worker has.

    More threads would be faster, but would round in another way than the sweep's trial does.
    """
    device = torch.device(select_device(hardware.device, hardware.device != "cpu" and has_gpu()))
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(hardware.cpus_per_worker)
        if logging.is_progress_bar_enabled():
            logging.disable_progress_bar()
            undo.callback(logging.enable_progress_bar)
        os.environ["DS_ACCELERATOR"] = device.type
        if not dist.is_initialized():
            _join_alone("nccl" if device.type == "cuda" else "gloo")
        yield ModelCache(device)


def _join_alone(backend: str) -> None:
    """The group stays for the next trial, since DeepSpeed holds on to it."""
    # Left alone, gloo listens on whichever address the host's name resolves to.
    for interface, addresses in psutil.net_if_addrs().items():
        if any(entry.address == "127.0.0.1" for entry in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
