"""Keys that depend on content, never on names."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from search_spaces.identity import identity
from search_spaces.settings import Settings

_LENGTH = 20


def digest(*values: Any) -> str:
    """Hash JSON-like values, dataclasses and settings."""
    text = json.dumps(values, sort_keys=True, default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:_LENGTH]


def files_digest(paths: Iterable[Path]) -> str:
    contents = {}
    for path in paths:
        with path.open("rb") as file:
            contents[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(contents)


def _as_json(value: Any) -> Any:
    return identity(value) if isinstance(value, Settings) else to_jsonable_python(value)
