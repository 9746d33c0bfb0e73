"""Ending a sweep early, from a signal or from inside Tune's loop."""

import errno
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from trainables.store.redaction.secrets import redact

_UNDER_NOHUP = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


class Stopped(BaseException):
    """The sweep must end now, with this message and exit code. It can be resumed.

    It is not an `Exception`, since Tune would wrap or swallow that.
    """

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def stop_on_signals() -> None:
    """Raise `Stopped` on SIGINT, SIGTERM and SIGHUP. `ray.init` undoes this, so call it again."""
    _set_handlers(_stop)


@contextmanager
def defer_signals() -> Iterator[Callable[[], None]]:
    """Only record a signal, and yield a function that raises `Stopped` if one has come.

    An exception raised at an arbitrary moment could come out of Ray's own code as a trial's
    failure. A second signal does stop at once.
    """
    received: list[int] = []

    def record(number: int, _frame: Any) -> None:
        received.append(number)
        stop_on_signals()

    _set_handlers(record)
    try:
        yield lambda: _stop(received[0]) if received else None
    finally:
        if not received:
            stop_on_signals()


def _stop(number: int, _frame: Any = None) -> None:
    _set_handlers(signal.SIG_IGN)  # Another signal must not cut the clean-up short.
    raise Stopped(f"received {signal.Signals(number).name}", 128 + number)


def _set_handlers(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)
    if not _UNDER_NOHUP:
        signal.signal(signal.SIGHUP, handler)


@contextmanager
def block_sighup() -> Iterator[None]:
    """Block SIGHUP, so that processes started within inherit the mask and never get it.

    A closing terminal sends it to every process, and the deaths of Ray's would otherwise be
    recorded as failed trials.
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
def stop_on_os_error() -> Iterator[None]:
    """Turn an `OSError`, such as a full disk or a lost S3 connection, into `Stopped`."""
    try:
        yield
    except SystemError as error:  # How a signal's exception leaves Ray's compiled code.
        raise error.__cause__ if isinstance(error.__cause__, Stopped) else error from None
    except BrokenPipeError:
        raise  # Only a reader such as `head` has left, which click passes over.
    except OSError as error:
        if is_out_of_space(error):
            raise out_of_space(str(error.strerror)) from error
        raise Stopped(redact(str(error))) from error
