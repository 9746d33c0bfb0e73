"""Letting a sweep outlive whatever reads its output."""

import io
import sys
from contextlib import suppress
from typing import Any, TextIO


class _Output(io.FileIO):
    def write(self, content: Any) -> int:
        with suppress(OSError):  # A closed pipe, a terminal that is gone, or a full disk.
            return super().write(content)
        return len(content)


def drop_unread_output() -> None:
    """From here on, what cannot be printed is lost, instead of raising in whoever prints it."""
    if sys.stdout is sys.__stdout__:
        sys.stdout = _tolerant(sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _tolerant(sys.stderr)


def _tolerant(stream: TextIO) -> TextIO:
    output = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(output, stream.encoding, stream.errors, line_buffering=True)
