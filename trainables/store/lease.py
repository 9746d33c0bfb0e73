"""One driver at a time in a run folder.

Leases are numbered, and the highest counts. A driver takes the next number with a write that only
one can win, and stops if it ever finds a lease other than its own on top.
"""

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from search_spaces.errors import BadInput
from trainables.store.files.base import Files
from trainables.store.layout import LEASES, record_numbers
from trainables.store.records import Record

RENEW_SECONDS = 5.0
LIFE_SECONDS = 30.0


class Lease(Record):
    """The stored lease: who holds the folder, and when they last renewed it."""

    holder: str
    host: str
    pid: int
    renewed: float


_log = logging.getLogger(__name__)
# Leases that need no second wait. Each renewal makes a different one.
_expired: set[Lease] = set()


class LeaseLost(OSError):
    """Another driver has taken the folder over."""


def lease_numbers(files: Files) -> list[int]:
    return record_numbers(LEASES, files.names(LEASES))


def live_lease(files: Files) -> Lease | None:
    """The lease of a driver that appears to be running, judged without waiting."""
    return _if_live(_latest(files)[1])


def check_free(files: Files) -> int:
    """Refuse a folder whose driver lives, and return the number of the last lease.

    Only waiting tells whether a driver on another machine lives. That compares no two clocks.
    """
    number, lease = _latest(files)
    if lease in _expired:
        return number
    if lease and lease.host != socket.gethostname():
        _log.warning("Waiting %g s for a sign of the driver on %s…", LIFE_SECONDS, lease.host)
        deadline = time.monotonic() + LIFE_SECONDS
        while _latest(files) == (number, lease) and time.monotonic() < deadline:
            time.sleep(RENEW_SECONDS / 5)
        _, latest = _latest(files)
        _expired.add(lease)
        lease = None if latest == lease else latest
    else:
        lease = _if_live(lease)
    if lease:
        raise BadInput(
            f"{files.url} is being run by process {lease.pid} on {lease.host}; "
            "wait for it, stop it, or choose another --out"
        )
    return number


class HeldLease:
    """This process's hold on a folder."""

    def __init__(self, files: Files, number: int) -> None:
        self._files, self._number, self._holder = files, number, uuid.uuid4().hex
        self._renewed, self._lock = time.time(), threading.Lock()
        files.create(_path(number), self._lease())

    def check(self) -> None:
        """Cheap, unless renewals have been missed, as after a laptop's sleep."""
        if time.time() > self._renewed + 2 * RENEW_SECONDS:
            self.renew()

    def renew(self) -> None:
        with self._lock:
            now = time.time()
            self._check_held()
            self._files.write(_path(self._number), self._lease())
            self._renewed = now

    def release(self) -> None:
        self._check_held()
        # Oldest first, so that a dead driver's lease is never on top again.
        for number in lease_numbers(self._files):
            self._files.remove(_path(number))

    def _check_held(self) -> None:
        _, lease = _latest(self._files)
        if not lease or lease.holder != self._holder:
            raise LeaseLost(f"another driver took {self._files.url} over while this one was silent")

    def _lease(self) -> str:
        host, pid = socket.gethostname(), os.getpid()
        return Lease(holder=self._holder, host=host, pid=pid, renewed=time.time()).model_dump_json()


@contextmanager
def hold_lease(files: Files) -> Iterator[HeldLease]:
    """Hold the folder for this process, renewing the lease from a background thread."""
    try:
        lease = HeldLease(files, check_free(files) + 1)
    except FileExistsError:
        raise BadInput(f"{files.url} was taken by another driver just now") from None
    released = threading.Event()

    def renew_periodically() -> None:
        while not released.wait(RENEW_SECONDS):
            with suppress(OSError):  # `HeldLease.check` raises it where it can stop the sweep.
                lease.renew()

    renewer = threading.Thread(target=renew_periodically, daemon=True)
    renewer.start()
    try:
        yield lease
    finally:
        released.set()
        renewer.join()
        with suppress(OSError):  # A lease that stays behind lapses.
            lease.release()


def _latest(files: Files) -> tuple[int, Lease | None]:
    for number in lease_numbers(files)[-1:]:
        try:
            return number, Lease.model_validate_json(files.read(_path(number)))
        except FileNotFoundError:
            break
        except ValueError:  # Its driver, if it lives, stops on finding it so.
            return number, None
    return 0, None


def _path(number: int) -> str:
    return f"{LEASES}/{number:06}.json"


def _if_live(lease: Lease | None) -> Lease | None:
    if not lease or time.time() > lease.renewed + LIFE_SECONDS:
        return None
    if lease.host != socket.gethostname():
        return lease
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(lease.pid)
        # A restarted container gives its new driver the old one's number.
        if process.status() != psutil.STATUS_ZOMBIE and process.create_time() < lease.renewed + 1:
            return lease
    return None
