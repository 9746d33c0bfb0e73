"""Documents: settings as plain nested mappings, before validation.

A value in a document is addressed by a dotted key, such as `train.epochs`.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from search_spaces.errors import BadInput, BadSetting

Document = dict[str, Any]
Schema = TypeVar("Schema", bound=BaseModel)

MAX_NESTING = 30
# `method: npo` is short for `method: {name: npo}`.
COMPONENTS = ("method", "optimizer", "benchmark")
# `downstream: [relearning]` is short for `downstream: {relearning: {}}`.
TASK_LISTS = ("downstream", "diagnostics")


def dotted_items(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value that is not a mapping with entries, under its dotted key."""
    for key, value in document.items():
        if isinstance(value, Mapping) and value:
            yield from dotted_items(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def with_values(document: Document, values: Mapping[str, Any]) -> Document:
    """A copy of `document` with `values` merged in by dotted key."""
    result = deepcopy(document)
    for component in COMPONENTS:
        if isinstance(result.get(component), str):
            result[component] = {"name": result[component]}
    for key, value in dotted_items(values):
        if key in COMPONENTS and not isinstance(value, Mapping):
            key = f"{key}.name"
        *parents, last = _split_key(key)
        if parents and parents[0] in TASK_LISTS:
            result[parents[0]] = tasks_by_name(result.get(parents[0]))
        section = result
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[last] = deepcopy(value)
    return result


def _split_key(key: str) -> list[str]:
    """The keys of `search.space`, and the import paths of tasks, hold dots and stay whole."""
    if match := re.fullmatch(r"search\.space\.(.+?)(?:\.(low|high|log))?", key):
        return ["search", "space", *filter(None, match.groups())]
    if match := re.fullmatch(rf"({'|'.join(TASK_LISTS)})\.([\w.]+:\w+)(?:\.(.+))?", key):
        return [match[1], match[2], *(_split_key(match[3]) if match[3] else ())]
    if key.count(".") >= MAX_NESTING:
        raise BadInput(f"the key {key:.40}… is nested over {MAX_NESTING} levels deep")
    return key.split(".")


def as_list(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]


def tasks_by_name(tasks: Any) -> dict[str, Any]:
    """A list of tasks as a mapping. An entry is a name, `{name: settings}`, or has a `name`.

    A plug-in that has a `name` keeps it, and is filed under its `label` if it has one.
    """
    if isinstance(tasks, dict):
        return tasks
    by_name: dict[str, Any] = {}
    for entry in as_list(tasks or []):
        entry = dict(entry) if isinstance(entry, dict) else {str(entry): {}}
        if is_import_path(entry.get("name")):
            entry = {str(entry.pop("label", entry["name"])): entry}
        elif "name" in entry:
            entry = {str(entry.pop("name")): entry}
        for name in entry.keys() & by_name.keys():
            advice = ", or give each a `label`" if is_import_path(name) else ""
            raise BadSetting(f"{name} is listed twice; give it once{advice}", value=name)
        by_name |= entry
    return by_name


def is_import_path(name: object) -> bool:
    """Whether a name is a plug-in's, `package.module:attribute`, and not a built-in's."""
    return isinstance(name, str) and ":" in name


def setting_key(key: str) -> str:
    """The setting that a key of a sweep file gives: `train.epochs` for `cells.train.epochs`."""
    return re.sub(r"^(cells\.|per_cell\.(set|when)\.)?(search\.space\.)?", "", key)


def is_within(key: str, section: str) -> bool:
    """Whether `key` is `section` or lies under it, as `train.lora.rank` does under `train`."""
    return key == section or key.startswith(f"{section}.")


def overlaps(key: str, others: Iterable[str]) -> bool:
    """Whether setting any of `others` would change `key`, or a part of it."""
    return any(is_within(key, other) or is_within(other, key) for other in others)


def check_values(value: Any, key: str = "") -> None:
    """Refuse what no setting can hold, even an axis's label or a plug-in's argument."""
    if isinstance(value, dict):
        for name, inner in value.items():
            check_values(inner, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for inner in value:
            check_values(inner, key)
    elif isinstance(value, str) and "\0" in value:
        raise BadSetting(f"{key}: the text holds a NUL character; remove it", key, value)
    # JSON, in which trials get their settings, would turn it into null.
    elif isinstance(value, float) and not math.isfinite(value):
        advice = f"give a finite number, such as 1e30 for no bound, not {value}"
        raise BadSetting(f"{key}: {advice}", key)


def validate(schema: type[Schema], document: Document, note: str = "") -> Schema:
    """Validate with pydantic. Raises a `BadSetting` with a line for each error, then `note`."""
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        # A list whose entries are all wrong is also reported as too short.
        details = [d for d in error.errors() if not (d["type"] == "too_short" and d["input"])]
        errors = [*map(_bad_setting, details), *([BadSetting(note)] if note else [])]
        raise BadSetting.group(errors) from None


def _bad_setting(details: ErrorDetails) -> BadSetting:
    # The members of a union are tagged `<like this>`, and are no part of a key.
    key = ".".join(str(part) for part in details["loc"] if not str(part).startswith("<"))
    message, value = details["msg"].removeprefix("Value error, "), details["input"]
    # An address may hold a password.
    is_address = key.startswith("tracking") or "://" in repr(value)
    if details["type"] not in ("value_error", "missing") and not is_address:
        message += f", not {value!r}"
    message = f"{key}: {message}" if key else message
    if isinstance(cause := details.get("ctx", {}).get("error"), BadSetting):
        key, value = f"{key}.{cause.key}".strip("."), cause.value
    return BadSetting(message, key, value)
