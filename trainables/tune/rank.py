"""One rank: a Ray actor that outlives its trials, with its imports, peers and model."""

import os
import socket
from collections.abc import Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import ray

from trainables.modeling.devices import keep_freed_memory
from trainables.store.folder import RunFolder
from trainables.store.records import Outcome, Step

if TYPE_CHECKING:
    from trainables.modeling.shelf import Shelf


@dataclass(frozen=True)
class Rendezvous:
    host: str
    port: int


class Rank:
    """Imports torch in its methods, so that the trainable's own process never does."""

    def __init__(self, rank: int, size: int, threads: int, gpu: bool) -> None:
        self._rank, self._size, self._threads, self._gpu = rank, size, threads, gpu
        self._host = ray.util.get_node_ip_address()
        self._listener: int | None = None
        self._steps: Generator[Step, None, None] | None = None
        self._folder: RunFolder | None = None
        self._shelf: Shelf

    def listen(self) -> Rendezvous:
        """Take a free port on this node's address alone; torch would listen on every interface."""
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
        if self._host.startswith("127."):
            loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
            os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = loopback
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

    def begin(self, url: str, trial_id: str, attempt: int) -> None:
        from trainables.trial_run import TrialRun

        if self._steps:
            self._steps.close()
        if self._folder is None or self._folder.files.url != url:
            self._folder = RunFolder(url)
        self._steps = TrialRun(self._folder, trial_id, attempt, self._shelf).steps()

    def step(self) -> Step | Outcome:
        from trainables.engines.plain import Diverged

        assert self._steps
        try:
            return next(self._steps)
        except Diverged as error:
            return Outcome(state="diverged", reason=str(error))
