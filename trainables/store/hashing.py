"""Keys that depend on content, never on names."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from search_spaces.schema.identity import key_fields
from search_spaces.schema.settings import Settings

_LENGTH = 20


def digest(*values: Any) -> str:
    """Hash JSON-like values, dataclasses and settings."""
    text = json.dumps(values, sort_keys=True, default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:_LENGTH]


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_digest(paths: Iterable[Path]) -> str:
    """Hash files by their names and contents."""
    return digest({path.name: file_checksum(path) for path in paths})


def _as_json(value: Any) -> Any:
    return key_fields(value) if isinstance(value, Settings) else to_jsonable_python(value)
