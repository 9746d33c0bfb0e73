"""Zip files: the bundle of plug-ins and data, and the files that `torch.save` writes."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import IO


def is_valid_zip(source: Path | IO[bytes]) -> bool:
    """By the CRC that a zip holds for each member. `torch.save` writes a zip too."""
    try:
        with zipfile.ZipFile(source) as archive:
            return bool(archive.namelist()) and archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OSError, NotImplementedError):
        return False


def unzip(content: bytes, into: Path) -> None:
    zipfile.ZipFile(io.BytesIO(content)).extractall(into)
