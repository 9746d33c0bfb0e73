"""Ending a sweep early, from a signal or from inside Tune's loop."""

import errno
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trainables.store.secrets import redacted

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """Not an `Exception`, which Tune would wrap or swallow. The folder is left as it was."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def stop_on_signals() -> None:
    """Call it again after `ray.init`, which sets a handler of its own."""

    def stop(number: int, _frame: Any) -> None:
        for each in _SIGNALS:  # A second signal must not cut the clean-up short.
            signal.signal(each, signal.SIG_IGN)
        raise Stopped(f"received {signal.Signals(number).name}", 128 + number)

    for each in _SIGNALS:
        signal.signal(each, stop)


def out_of_space(detail: str) -> Stopped:
    return Stopped(
        f"a disk is full ({detail}). Free space under the run folder, where `sweep gc` may help, "
        "or in the nodes' temporary folders"
    )


@contextmanager
def stopping_on_storage_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # Only a reader such as `head` has left, which click passes over.
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise out_of_space(str(error.strerror)) from error
        raise Stopped(redacted(str(error))) from error
