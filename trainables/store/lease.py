"""One driver at a time in a run folder."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from search_spaces.errors import BadInput
from trainables.store.files import Files
from trainables.store.records import Record

_LEASE = "lease.json"
_RENEW_SECONDS = 10
_LIFE_SECONDS = 60


class Lease(Record):
    host: str
    pid: int
    expires: float


def live_lease(files: Files) -> Lease | None:
    try:
        lease = Lease.model_validate_json(files.read(_LEASE))
    except FileNotFoundError:
        return None
    if lease.host == socket.gethostname() and not _is_alive(lease.pid):
        return None
    return lease if lease.expires > time.time() else None


@contextmanager
def leased(files: Files) -> Iterator[None]:
    if other := live_lease(files):
        raise BadInput(
            f"{files.url} is being run by process {other.pid} on {other.host}; "
            "wait for it, stop it, or choose another --out"
        )
    released = threading.Event()

    def renew() -> None:
        expires = time.time() + _LIFE_SECONDS
        lease = Lease(host=socket.gethostname(), pid=os.getpid(), expires=expires)
        files.write(_LEASE, lease.model_dump_json())

    def keep() -> None:
        while not released.wait(_RENEW_SECONDS):
            with suppress(OSError):  # The driver's own writes will report a broken store.
                renew()

    renew()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        released.set()
        keeper.join()
        files.remove(_LEASE)


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
