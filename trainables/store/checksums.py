"""Records that carry their own checksum, and checks of other files' contents.

A checksum covers the file's path too, so one record that is copied over another fails it. Records
of formats 1 and 2 have none; a cut or zeroed one is no longer JSON.
"""

import hashlib
import json
from typing import Any, TypeVar

from trainables.store.corruption import CHANGED, MISSING, corrupt_file
from trainables.store.files.base import Files
from trainables.store.migrations import migrate
from trainables.store.records import Record

AnyRecord = TypeVar("AnyRecord", bound=Record)
CHECKSUM = "checksum"


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_record(files: Files, path: str, record: Record, indent: int | None = None) -> None:
    """Write a record as JSON, with a checksum."""
    document = json.loads(record.model_dump_json())
    document[CHECKSUM] = _record_checksum(path, document)
    separators = None if indent else (",", ":")
    files.write(
        path, json.dumps(document, indent=indent, separators=separators, ensure_ascii=False)
    )


def read_record(files: Files, path: str, cls: type[AnyRecord]) -> AnyRecord:
    return parse_record(files, path, read_file(files, path), cls)


def parse_record(files: Files, path: str, content: bytes, cls: type[AnyRecord]) -> AnyRecord:
    """Verify a stored record's checksum, if it has one, and migrate it to today's format."""
    try:
        document = json.loads(content)
        stored = document.pop(CHECKSUM, None) if isinstance(document, dict) else None
        if stored is None or stored == _record_checksum(path, document):
            return cls.model_validate(migrate(cls, document))
    except (ValueError, LookupError, TypeError, AttributeError):  # It is JSON of another shape.
        pass
    raise corrupt_file(files, path, CHANGED)


def read_file(files: Files, path: str) -> bytes:
    try:
        return files.read(path)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise corrupt_file(files, path, MISSING) from None


def _record_checksum(path: str, document: dict[str, Any]) -> str:
    return checksum(json.dumps([path, document], sort_keys=True).encode())
