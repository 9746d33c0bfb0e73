"""Reading a user's file of rows."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from search_spaces.errors import BadInput
from trainables.data.columns import LocatedRow, column_key, format_names
from trainables.data.folders import only_file, visible_files
from trainables.data.formats import file_records
from trainables.data.readers.json_files import read_json
from trainables.data.values import Unreadable, build_row

Row = TypeVar("Row", bound=BaseModel)
# A field of the schema → the column that holds it, where their names differ.
Columns = Mapping[str, str]
# Text that is not blank.
Text = Annotated[str, Field(pattern=r"\S")]


class RowModel(BaseModel):
    """The schema of a user's rows. A number is accepted as text, since tables do not quote one."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class TextRow(BaseModel):
    """A row of a corpus. Its text may be blank."""

    text: str


def read_rows(path: Path, schema: type[Row], columns: Columns | None = None) -> list[Row]:
    """Read a file of rows into `schema`, in the format that its name's ending gives.

        class Pair(RowModel):
            question: Text
            answer: Text

        pairs = read_rows(Path("pairs.csv"), Pair, columns={"answer": "reply"})

    Other columns are ignored. A bad row raises `BadInput`, with its file, line and column.
    """
    records = file_records(path, [required_columns(schema, columns)])
    return validate_rows(records, schema, str(path), columns)


def read_keyed_rows(path: Path, schema: type[Row], setting: str) -> list[Row]:
    """A JSON object from id to row, as LongHealth and QASPER are published, or a file of rows."""
    if path.is_dir():
        files = [file for file in visible_files(path, "*") if file.suffix.lower() == ".json"]
        path = only_file(files, path, "*.json", setting)
    if path.suffix.lower() != ".json" or not isinstance(rows := read_json(path), dict):
        return read_rows(path, schema)
    return validate_rows(((f"entry {key!r}", row) for key, row in rows.items()), schema, str(path))


def required_columns(schema: type[BaseModel], columns: Columns | None = None) -> list[str]:
    fields = schema.model_fields.items()
    names = (field.alias or name for name, field in fields if field.is_required())
    return [column_key((columns or {}).get(name, name)) for name in names]


def validate_rows(
    located: Iterable[LocatedRow], schema: type[Row], source: str, columns: Columns | None = None
) -> list[Row]:
    """Validate (place, row) pairs. Column names may be in any letter case."""
    columns, rows = columns or {}, []
    optional = [name for name, field in schema.model_fields.items() if not field.is_required()]
    for place, row in located:
        if not isinstance(row, dict):
            raise BadInput(f"{source}, {place}: a row must be a JSON object, not {_type_name(row)}")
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
    by_key = build_row(
        (column_key(name), None if isinstance(value, float) and math.isnan(value) else value)
        for name, value in row.items()
    )
    # A column that only happens to have a mapped field's name must not stand in for it.
    kept = {key: value for key, value in by_key.items() if key not in columns}
    mapped = ((field, column_key(name)) for field, name in columns.items())
    return kept | {field: by_key[key] for field, key in mapped if key in by_key}


def _cause(error: ValidationError, row: dict[str, Any], columns: Columns) -> str:
    """Explain a validation error without quoting the row, which may be private."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return message
    field, *inner = map(str, problem["loc"])
    column = columns.get(field, field)
    if problem["type"] == "missing" and not inner:
        return f"the column '{column}' is missing; the row has {format_names(row)}"
    if problem["type"] in ("string_pattern_mismatch", "too_short") or problem["input"] is None:
        return f"column '{column}' has an empty value; fill it or remove the row"
    where = f"column '{column}'" + (f", at {'.'.join(inner)}" if inner else "")
    if isinstance(problem["input"], Unreadable):
        return f"{where}: {problem['input'].cause}"
    if problem["type"] in ("value_error", "missing"):
        return f"{where}: {message}"
    return f"{where}: {message}, not {_type_name(problem['input'])}"


def _type_name(value: Any) -> str:
    words = {str: "text", list: "a list", dict: "an object", bool: "true or false"}
    is_number = isinstance(value, int | float)
    return words.get(type(value), "this number" if is_number else f"a {type(value).__name__}")
