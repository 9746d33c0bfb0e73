"""Running a function in a forked process, which leaves no trace in this one."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TypeVar

import torch

Result = TypeVar("Result")
# On a busy machine, or in code that waits.
_WALL_SECONDS_PER_CPU_SECOND = 3


def in_child(work: Callable[[], Result], cpu_seconds: float) -> Result | None:
    """What `work` returns; None if it runs out of time or its process dies.

    It prints nothing, stops at no breakpoint, and changes neither the random state nor the globals
    of a plug-in. Forking spares it the seconds that importing torch takes.
    """
    processes = multiprocessing.get_context("fork")
    receiver, sender = processes.Pipe(duplex=False)
    child = processes.Process(target=_serve, args=(work, cpu_seconds, sender))
    with receiver, sender:
        child.start()
        sender.close()
        try:
            with suppress(EOFError):
                if receiver.poll(_WALL_SECONDS_PER_CPU_SECOND * cpu_seconds):
                    return receiver.recv()
            return None
        finally:
            child.kill()
            child.join()


def _serve(work: Callable[[], object], cpu_seconds: float, sender: Connection) -> None:
    wall_seconds = _WALL_SECONDS_PER_CPU_SECOND * cpu_seconds
    for number in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    signal.setitimer(signal.ITIMER_REAL, wall_seconds)  # In case the parent is killed.
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
        sys.stdout = sys.stderr = nowhere
        sys.breakpointhook = lambda *_, **__: None
        os.environ["SWEEP_DRY_RUN"] = "1"
        torch.set_num_threads(1)  # The parent's pool of threads does not survive a fork.
        sender.send(work())
