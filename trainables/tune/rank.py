"""One rank: a Ray actor that outlives its trials, with its imports, peers and model."""

import gc
import os
import socket
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import psutil
import ray

from trainables.modeling.devices import keep_freed_memory
from trainables.runtime.failures import AttemptEnded, error_outcome
from trainables.runtime.inputs.copies import InputCopies
from trainables.store.archives import unzip
from trainables.store.files.local import LocalFiles
from trainables.store.folder import RunFolder
from trainables.store.layout import INPUTS
from trainables.store.records import Step
from trainables.store.trial_log import TrialLog
from trainables.tune.output import copying_output

if TYPE_CHECKING:
    import torch

    from trainables.modeling.model_cache import ModelCache

# Ranks may score for hours between two collectives, and NCCL's default is ten minutes.
# A real hang is caught by `train.stall_minutes`.
_TIMEOUT = timedelta(days=7)


@dataclass(frozen=True)
class Rendezvous:
    """The address of rank 0's TCP store."""

    host: str
    port: int


@contextmanager
def reporting_failure() -> Iterator[None]:
    """Turn any error into `AttemptEnded`, which Ray can carry and which quotes no row."""
    try:
        yield
    except Exception as error:
        raise AttemptEnded(error_outcome(error)) from None


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector off what is imported here. It takes a fifth of torch's import."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@cache
def open_run_folder(url: str) -> RunFolder:
    """Open the folder, and let this process find the plug-ins and data that it began with."""
    folder = RunFolder(url)
    InputCopies.load(folder.files).serve_imports()
    if bundle := folder.read_bundle():
        # The driver removes its copies when it ends, so private rows stay nowhere else.
        is_local, scratch = isinstance(folder.files, LocalFiles), ray.get_runtime_context()
        parent = folder.files.full_path(INPUTS) if is_local else scratch.get_temp_dir()
        directory = tempfile.mkdtemp(prefix="carried-", dir=parent)
        unzip(bundle, Path(directory))
        sys.path.append(directory)
        os.chdir(directory)
    return folder


def prepare_process(threads: int, gpu: bool) -> "torch.device":
    import torch
    import transformers

    if not gpu:
        keep_freed_memory()
    transformers.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    return torch.device("cuda" if gpu else "cpu")


class Rank:
    """One process of a trial's data-parallel group.

    It joins its peers once, and then runs any number of trials, each by `begin` and calls of
    `step`. It imports torch only in its methods, so that the trainable's process never does.
    """

    def __init__(self, rank: int, size: int, threads: int, gpu: bool) -> None:
        self._rank, self._size, self._threads, self._gpu = rank, size, threads, gpu
        self._host = ray.util.get_node_ip_address()
        self._listener: int | None = None
        self._steps: Generator[Step, None, None] | None = None
        self._models: ModelCache
        self._log: TrialLog

    def rendezvous(self, file: str) -> Rendezvous | str | None:
        """Where the others are to find this rank."""
        if self._size == 1:
            return None
        if self._host.startswith("127."):
            return file  # torch's TCP store asks DNS about even a loopback address.
        # A free port on this node's address alone; torch would listen on every interface.
        listener = socket.create_server((self._host, 0))
        port = listener.getsockname()[1]
        self._listener = listener.detach()
        return Rendezvous(self._host, port)

    def join(self, address: Rendezvous | str | None) -> None:
        """Meet the other ranks at an address or in a file, if there are any."""
        with lasting_imports():
            import torch.distributed as dist

            from trainables.modeling.model_cache import ModelCache

        self._models = ModelCache(prepare_process(self._threads, self._gpu))
        os.environ["DS_ACCELERATOR"] = "cuda" if self._gpu else "cpu"
        # Left alone, gloo takes whichever address the host's name resolves to.
        for interface, addresses in psutil.net_if_addrs().items():
            if any(entry.address == self._host for entry in addresses):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
                os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
        store: dist.Store = dist.HashStore()
        if isinstance(address, str):
            store = dist.FileStore(address, self._size)
        elif address:
            store = dist.TCPStore(
                address.host,
                address.port,
                self._size,
                self._rank == 0,
                master_listen_fd=self._listener,
            )
        backend = "nccl" if self._gpu else "gloo"
        dist.init_process_group(
            backend, store=store, rank=self._rank, world_size=self._size, timeout=_TIMEOUT
        )

    @reporting_failure()
    def begin(self, url: str, trial_id: str, attempt: int) -> None:
        from trainables.runtime.trial_run import TrialRun

        if self._steps:
            self._steps.close()
        folder = open_run_folder(url)
        self._log = TrialLog(folder.files, trial_id, attempt, self._rank)
        with copying_output(self._log):
            self._steps = TrialRun(folder, trial_id, attempt, self._models).steps()

    @reporting_failure()
    def step(self) -> Step:
        assert self._steps
        with copying_output(self._log):
            return next(self._steps)
