"""Ending a sweep early, from a signal or from inside Tune's loop."""

import errno
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from trainables.store.secrets import redacted

_UNDER_NOHUP = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


class Stopped(BaseException):
    """Not an `Exception`, which Tune would wrap or swallow. The folder is left as it was."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def stop_on_signals() -> None:
    """Call it again after `ray.init`, which sets a handler of its own."""
    _handle(_stop)


@contextmanager
def deferring_signals() -> Iterator[Callable[[], None]]:
    """Gives a function that stops if a signal has come. A second signal stops at once.

    An exception raised at any moment could come out of Ray's own code as a trial's failure.
    """
    received: list[int] = []

    def note(number: int, _frame: Any) -> None:
        received.append(number)
        stop_on_signals()

    _handle(note)
    try:
        yield lambda: _stop(received[0]) if received else None
    finally:
        if not received:
            stop_on_signals()


def _stop(number: int, _frame: Any = None) -> None:
    _handle(signal.SIG_IGN)  # Another signal must not cut the clean-up short.
    raise Stopped(f"received {signal.Signals(number).name}", 128 + number)


def _handle(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
    if not _UNDER_NOHUP:
        signal.signal(signal.SIGHUP, handler)


@contextmanager
def sheltering_children() -> Iterator[None]:
    """Processes started within never get SIGHUP, which a closing terminal sends to them all.

    They inherit the mask. Otherwise their deaths would be recorded as trials' failures.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def is_out_of_space(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def out_of_space(detail: str) -> Stopped:
    return Stopped(
        f"a disk is full ({detail}). Free space under the run folder, where `sweep gc` may help, "
        "or in the nodes' temporary folders"
    )


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    """Turn a failure of the store into `Stopped`."""
    try:
        yield
    except SystemError as error:  # How a signal's exception leaves Ray's compiled code.
        raise error.__cause__ if isinstance(error.__cause__, Stopped) else error from None
    except BrokenPipeError:
        raise  # Only a reader such as `head` has left, which click passes over.
    except OSError as error:
        if is_out_of_space(error):
            raise out_of_space(str(error.strerror)) from error
        raise Stopped(redacted(str(error))) from error
