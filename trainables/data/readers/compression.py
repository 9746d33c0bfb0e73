"""Opening a file that its name shows to be compressed, within a limit on what it unpacks to."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from search_spaces.errors import BadInput

MAX_UNPACKED_BYTES = 1_000_000_000
# Text shrinks about five times, and rows that share a long prompt some tens of times.
MAX_RATIO = 500
_HARMLESS_BYTES = 20_000_000


def _zstandard(path: Path) -> Any:
    import pyarrow  # Takes a while, which other formats need not pay.

    return pyarrow.input_stream(path, compression="zstd")


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX"))]
        if len(names) != 1:
            raise BadInput(f"{path} holds {len(names)} files; unpack it, and name one")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _zstandard,
    ".zip": _only_member,
}
COMPRESSIONS = tuple(_OPENERS)


def without_compression(path: Path) -> Path:
    """`rows.jsonl.gz` is `rows.jsonl`."""
    return path.with_suffix("") if path.suffix.lower() in _OPENERS else path


@contextmanager
def open_unpacked(path: Path) -> Iterator[BinaryIO]:
    """The file's own bytes. A compressed one is first run through, to check its end and size."""
    if opener := _OPENERS.get(path.suffix.lower()):
        try:
            with opener(path) as file:
                size = 0
                while block := file.read(2**20):
                    check_unpacked(path, size := size + len(block))
        # zipfile's RuntimeError is for a password, or a method that it lacks.
        except (
            *(OSError, EOFError, RuntimeError),
            *(zlib.error, lzma.LZMAError, zipfile.BadZipFile),
        ) as error:
            cause = str(error).partition(" (b")[0]  # gzip quotes the file's first bytes.
            raise BadInput(f"{path} is damaged, or is not what its name says: {cause}") from None
    with opener(path) if opener else path.open("rb") as file:
        yield file


def check_unpacked(path: Path, size: int, max_bytes: float = MAX_UNPACKED_BYTES) -> None:
    """Refuse a file that unpacks to `size` bytes, if that is too many for any file or for this."""
    if size > max_bytes:
        limit = f"{max_bytes:,} bytes"
    elif size > max(_HARMLESS_BYTES, MAX_RATIO * path.stat().st_size):
        limit = f"{MAX_RATIO} times its size"
    else:
        return
    raise BadInput(f"{path} unpacks to over {limit}; take a sample, or save it as plain JSON lines")
