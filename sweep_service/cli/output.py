"""Printing results, and letting a sweep go on after the reader of its output has gone."""

import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

import click


class _LossyFile(io.FileIO):
    def write(self, content: Any) -> int:
        with suppress(OSError):  # A closed pipe, a terminal that is gone, or a full disk.
            return super().write(content)
        return len(content)


def drop_unread_output() -> None:
    """From here on, output that cannot be written is dropped instead of raising an error."""
    for name in ("stdout", "stderr"):
        # A stream that a caller has replaced, as a test does, is left alone.
        if (stream := getattr(sys, name)) and stream is getattr(sys, f"__{name}__"):
            output = io.BufferedWriter(_LossyFile(stream.fileno(), "w", closefd=False))
            lossy = io.TextIOWrapper(output, stream.encoding, stream.errors, line_buffering=True)
            setattr(sys, name, lossy)


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """Yield stdout, and send to stderr whatever else is written there.

    That holds for compiled code and child processes too, and until this process ends.
    """
    stdout: TextIO = sys.stdout
    stdout.flush()
    if sys.stdout is sys.__stdout__:
        stdout = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)
    with redirect_stdout(sys.stderr):
        yield stdout


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=1))


def print_tables(tables: Any, *lines: str, err: bool = False) -> None:
    from rich.console import Console

    from sweep_service.reporting.render.terminal import as_rich

    console = Console(stderr=err, highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for table in tables:
        console.print(as_rich(table))
        if table.note:
            console.print(table.note, soft_wrap=True)
    for line in lines:
        console.print(line, soft_wrap=True)
