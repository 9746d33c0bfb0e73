"""Reading a user's file of rows."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from search_spaces.errors import BadInput

Row = TypeVar("Row", bound=BaseModel)


def read_json_rows(path: Path, schema: type[Row]) -> list[Row]:
    """Read JSON lines, or one JSON array. Blank lines are not rows."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise BadInput(f"{path} cannot be read as UTF-8 text: {error}") from None
    if text.lstrip().startswith("["):
        located = [(f"row {i}", row) for i, row in enumerate(_parsed(text, path, 0))]
    else:
        lines = enumerate(text.split("\n"))
        located = [(f"line {i + 1}", _parsed(line, path, i)) for i, line in lines if line.strip()]
    return checked_rows(located, schema, str(path))


def checked_rows(located: Iterable[tuple[str, Any]], schema: type[Row], source: str) -> list[Row]:
    """Validate (place, row) pairs. Column names may be in any letter case."""
    rows = []
    for place, row in located:
        if not isinstance(row, dict):
            raise BadInput(f"{source}, {place}: a row must be a JSON object, not {row!r:.60}")
        try:
            rows.append(schema.model_validate({k.strip().lower(): v for k, v in row.items()}))
        except ValidationError as error:
            problem = error.errors()[0]
            column = problem["loc"][0]
            if problem["type"] == "missing":
                cause = f"the column '{column}' is missing; the row has {', '.join(row)}"
            elif problem["type"] in ("string_pattern_mismatch", "too_short"):
                cause = f"column '{column}' has an empty value; fill it or remove the row"
            else:
                cause = f"column '{column}': {problem['msg']}, not {problem['input']!r:.60}"
            raise BadInput(f"{source}, {place}: {cause}") from None
    if not rows:
        raise BadInput(f"{source} is empty; it needs at least one row")
    return rows


def _parsed(text: str, path: Path, lines_before: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise BadInput(
            f"{path}, line {lines_before + error.lineno}: not JSON ({error.msg}); "
            "write one object a line, or one array of objects"
        ) from None
