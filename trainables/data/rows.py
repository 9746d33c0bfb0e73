"""Reading a user's file of rows."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from search_spaces.errors import BadInput
from trainables.data.columns import Located, column_key, listed
from trainables.data.formats import file_records
from trainables.data.json_files import json_records
from trainables.data.values import Unreadable, row_of

Row = TypeVar("Row", bound=BaseModel)
# A field of the schema → the column that holds it, where their names differ.
Columns = Mapping[str, str]


def read_rows(path: Path, schema: type[Row], columns: Columns | None = None) -> list[Row]:
    """Read a file in the format that its name's ending gives. Other columns are ignored."""
    records = file_records(path, [required_columns(schema, columns)])
    return checked_rows(records, schema, str(path), columns)


def read_json_rows(path: Path, schema: type[Row]) -> list[Row]:
    """Read JSON, whatever the file's name."""
    return checked_rows(json_records(path, [required_columns(schema)]), schema, str(path))


def required_columns(schema: type[BaseModel], columns: Columns | None = None) -> list[str]:
    fields = schema.model_fields.items()
    names = (field.alias or name for name, field in fields if field.is_required())
    return [column_key((columns or {}).get(name, name)) for name in names]


def checked_rows(
    located: Iterable[Located], schema: type[Row], source: str, columns: Columns | None = None
) -> list[Row]:
    """Validate (place, row) pairs. Column names may be in any letter case."""
    columns, rows = columns or {}, []
    optional = [name for name, field in schema.model_fields.items() if not field.is_required()]
    for place, row in located:
        if not isinstance(row, dict):
            raise BadInput(f"{source}, {place}: a row must be a JSON object, not {_kind(row)}")
        values = _by_field(row, columns)
        for name in optional:
            if values.get(name) == "":  # A table has no other way to leave a value out.
                del values[name]
        try:
            rows.append(schema.model_validate(values))
        except ValidationError as error:
            raise BadInput(f"{source}, {place}: {_cause(error, row, columns)}") from None
    if not rows:
        raise BadInput(f"{source} is empty; it needs at least one row")
    return rows


def _by_field(row: dict[str, Any], columns: Columns) -> dict[str, Any]:
    # pandas stores a missing value as NaN, which must not become the text "nan".
    given = row_of(
        (column_key(name), None if isinstance(value, float) and math.isnan(value) else value)
        for name, value in row.items()
    )
    # A column that only happens to have a mapped field's name must not stand in for it.
    kept = {key: value for key, value in given.items() if key not in columns}
    mapped = ((field, column_key(name)) for field, name in columns.items())
    return kept | {field: given[key] for field, key in mapped if key in given}


def _cause(error: ValidationError, row: dict[str, Any], columns: Columns) -> str:
    """It never quotes the row, which may be private."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return message
    field, *inner = map(str, problem["loc"])
    column = columns.get(field, field)
    if problem["type"] == "missing" and not inner:
        return f"the column '{column}' is missing; the row has {listed(row)}"
    if problem["type"] in ("string_pattern_mismatch", "too_short") or problem["input"] is None:
        return f"column '{column}' has an empty value; fill it or remove the row"
    where = f"column '{column}'" + (f", at {'.'.join(inner)}" if inner else "")
    if isinstance(problem["input"], Unreadable):
        return f"{where}: {problem['input'].cause}"
    is_own = problem["type"] in ("value_error", "missing")
    return f"{where}: {message}" + ("" if is_own else f", not {_kind(problem['input'])}")


def _kind(value: Any) -> str:
    words = {str: "text", list: "a list", dict: "an object", bool: "true or false"}
    is_number = isinstance(value, int | float)
    return words.get(type(value), "this number" if is_number else f"a {type(value).__name__}")
