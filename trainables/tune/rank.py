"""One rank: a Ray actor that outlives its trials, with its imports, peers and model."""

import os
import socket
import sys
import tempfile
import zipfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import psutil
import ray

from trainables.failures import Ended, failure
from trainables.modeling.devices import keep_freed_memory
from trainables.store.folder import CARRIED, RunFolder
from trainables.store.records import Outcome, Step

if TYPE_CHECKING:
    from trainables.modeling.shelf import Shelf


@dataclass(frozen=True)
class Rendezvous:
    host: str
    port: int


@contextmanager
def _reporting_failure() -> Iterator[None]:
    try:
        yield
    except Ended:
        raise
    except Exception as error:
        raise Ended(failure(error)) from None


def _enter_carried_files(folder: RunFolder) -> None:
    """Unpack the plug-ins and data that came with the sweep, beside Ray's own passing files."""
    if not folder.files.exists(CARRIED):
        return
    place = tempfile.mkdtemp(prefix="carried-", dir=ray.get_runtime_context().get_temp_dir())
    with folder.files.fetched(CARRIED) as path, zipfile.ZipFile(path) as archive:
        archive.extractall(place)
    os.chdir(place)
    sys.path.append(place)


class Rank:
    """Imports torch in its methods, so that the trainable's own process never does."""

    def __init__(self, rank: int, size: int, threads: int, gpu: bool) -> None:
        self._rank, self._size, self._threads, self._gpu = rank, size, threads, gpu
        self._host = ray.util.get_node_ip_address()
        self._listener: int | None = None
        self._steps: Generator[Step, None, None] | None = None
        self._folder: RunFolder | None = None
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
        import torch
        import torch.distributed as dist
        import transformers

        from trainables.modeling.shelf import Shelf

        if not self._gpu:
            keep_freed_memory()
        transformers.logging.disable_progress_bar()
        torch.set_num_threads(self._threads)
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
        dist.init_process_group(backend, store=store, rank=self._rank, world_size=self._size)
        self._shelf = Shelf(torch.device("cuda" if self._gpu else "cpu"))

    @_reporting_failure()
    def begin(self, url: str, trial_id: str, attempt: int) -> None:
        from trainables.trial_run import TrialRun

        if self._steps:
            self._steps.close()
        if self._folder is None or self._folder.files.url != url:
            self._folder = RunFolder(url)
            _enter_carried_files(self._folder)
        self._steps = TrialRun(self._folder, trial_id, attempt, self._shelf).steps()

    @_reporting_failure()
    def step(self) -> Step:
        from trainables.engines.plain import Diverged

        assert self._steps
        try:
            return next(self._steps)
        except Diverged as error:
            raise Ended(Outcome(state="diverged", reason=str(error))) from None
