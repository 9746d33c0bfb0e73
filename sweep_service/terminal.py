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
    for name in ("stdout", "stderr"):
        # A stream that a caller has put in its place is the caller's to look after.
        if (stream := getattr(sys, name)) and stream is getattr(sys, f"__{name}__"):
            setattr(sys, name, _tolerant(stream))


def _tolerant(stream: TextIO) -> TextIO:
    output = io.BufferedWriter(_Output(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(output, stream.encoding, stream.errors, line_buffering=True)
