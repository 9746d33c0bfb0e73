"""One rank: a Ray actor that outlives its trials, with its imports, peers and model."""

import io
import os
import socket
import sys
import tempfile
import zipfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

import psutil
import ray

from trainables.failures import Ended, failure
from trainables.inputs.copies import Copies
from trainables.modeling.devices import keep_freed_memory
from trainables.store.files import LocalFiles
from trainables.store.folder import RunFolder
from trainables.store.layout import INPUTS
from trainables.store.records import Outcome, Step

if TYPE_CHECKING:
    import torch

    from trainables.modeling.shelf import Shelf

# Ranks may score for hours between two collectives, and NCCL's default is ten minutes.
# A real hang is caught by `train.stall_minutes`.
_PATIENCE = timedelta(days=7)


@dataclass(frozen=True)
class Rendezvous:
    host: str
    port: int


@contextmanager
def reporting_failure() -> Iterator[None]:
    try:
        yield
    except Ended:
        raise
    except Exception as error:
        raise Ended(failure(error)) from None


@cache
def opened_folder(url: str) -> RunFolder:
    """Also lets this process find the plug-ins and data that the sweep began with."""
    folder = RunFolder(url)
    Copies.of(folder.files).serve_imports()
    if carried := folder.carried():
        # The driver removes its copies when it ends, so private rows stay nowhere else.
        is_local, scratch = isinstance(folder.files, LocalFiles), ray.get_runtime_context()
        parent = folder.files.full(INPUTS) if is_local else scratch.get_temp_dir()
        place = tempfile.mkdtemp(prefix="carried-", dir=parent)
        zipfile.ZipFile(io.BytesIO(carried)).extractall(place)
        sys.path.append(place)
        os.chdir(place)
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
    """Imports torch in its methods, so that the trainable's own process never does."""

    def __init__(self, rank: int, size: int, threads: int, gpu: bool) -> None:
        self._rank, self._size, self._threads, self._gpu = rank, size, threads, gpu
        self._host = ray.util.get_node_ip_address()
        self._listener: int | None = None
        self._steps: Generator[Step, None, None] | None = None
        self._shelf: Shelf

    def meeting(self, file: str) -> Rendezvous | str | None:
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

    def join(self, meeting: Rendezvous | str | None) -> None:
        """Meet the other ranks at an address or in a file, if there are any."""
        import torch.distributed as dist

        from trainables.modeling.shelf import Shelf

        self._shelf = Shelf(prepare_process(self._threads, self._gpu))
        os.environ["DS_ACCELERATOR"] = "cuda" if self._gpu else "cpu"
        # Left alone, gloo takes whichever address the host's name resolves to.
        for interface, addresses in psutil.net_if_addrs().items():
            if any(each.address == self._host for each in addresses):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
                os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
        store: dist.Store = dist.HashStore()
        if isinstance(meeting, str):
            store = dist.FileStore(meeting, self._size)
        elif meeting:
            store = dist.TCPStore(
                meeting.host,
                meeting.port,
                self._size,
                self._rank == 0,
                master_listen_fd=self._listener,
            )
        backend = "nccl" if self._gpu else "gloo"
        dist.init_process_group(
            backend, store=store, rank=self._rank, world_size=self._size, timeout=_PATIENCE
        )

    @reporting_failure()
    def begin(self, url: str, trial_id: str, attempt: int) -> None:
        from trainables.trial_run import TrialRun

        if self._steps:
            self._steps.close()
        self._steps = TrialRun(opened_folder(url), trial_id, attempt, self._shelf).steps()

    @reporting_failure()
    def step(self) -> Step:
        from trainables.engines.plain import Diverged

        assert self._steps
        try:
            return next(self._steps)
        except Diverged as error:
            raise Ended(Outcome(state="diverged", reason=str(error))) from None
