"""Records that carry their own checksum, and checks of other files' contents.

A checksum covers the file's path too, so one record that is copied over another fails it. Records
of formats 1 and 2 have none; a cut or zeroed one is no longer JSON.
"""

import hashlib
import json
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, TypeVar

from trainables.store.damage import CHANGED, MISSING, damaged
from trainables.store.files import Files
from trainables.store.records import Record

AnyRecord = TypeVar("AnyRecord", bound=Record)
CHECKSUM = "checksum"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_record(files: Files, path: str, record: Record, indent: int | None = None) -> None:
    document = json.loads(record.model_dump_json())
    document[CHECKSUM] = _record_checksum(path, document)
    separators = None if indent else (",", ":")
    files.write(
        path, json.dumps(document, indent=indent, separators=separators, ensure_ascii=False)
    )


def read_record(files: Files, path: str, kind: type[AnyRecord]) -> AnyRecord:
    return parse_record(files, path, read_file(files, path), kind)


def parse_record(files: Files, path: str, content: bytes, kind: type[AnyRecord]) -> AnyRecord:
    try:
        document = json.loads(content)
        stored = document.pop(CHECKSUM, None) if isinstance(document, dict) else None
        if stored is None or stored == _record_checksum(path, document):
            return kind.model_validate(document)
    except ValueError:
        pass
    raise damaged(files, path, CHANGED)


def read_file(files: Files, path: str) -> bytes:
    try:
        return files.read(path)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise damaged(files, path, MISSING) from None


def is_whole_zip(source: Path | IO[bytes]) -> bool:
    """By the CRC that a zip holds for each member. `torch.save` writes a zip too."""
    try:
        with zipfile.ZipFile(source) as archive:
            return bool(archive.namelist()) and archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OSError, NotImplementedError):
        return False


def _record_checksum(path: str, document: dict[str, Any]) -> str:
    return checksum(json.dumps([path, document], sort_keys=True).encode())
