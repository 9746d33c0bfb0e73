"""Reading a user's file of plain text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from search_spaces.errors import BadInput
from trainables.data.readers.compression import open_unpacked


def read_text(path: Path) -> str:
    with _explain_errors(path), _open_text(path, "utf-8-sig") as file:
        text = file.read()
    if "\0" in text:
        raise BadInput(f"{path} is not UTF-8 text; save it as such")
    return text


def read_lines(path: Path) -> Iterator[str]:
    """One at a time. Where files were joined, any line may start with a byte-order mark."""
    with _explain_errors(path), _open_text(path, "utf-8") as file:
        yield from (line.removeprefix("\ufeff") for line in file)


@contextmanager
def _open_text(path: Path, encoding: str, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
    with open_unpacked(path) as content, io.TextIOWrapper(content, encoding, errors) as file:
        yield file


@contextmanager
def _explain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"{path} cannot be read as UTF-8 text: {error}") from None
    except UnicodeError:
        with _open_text(path, "utf-8", "replace") as file:
            number = next((i for i, line in enumerate(file, 1) if "\ufffd" in line), 1)
        raise BadInput(
            f"{path}, line {number}: not UTF-8 text; save it as such (in Excel, as CSV UTF-8)"
        ) from None
