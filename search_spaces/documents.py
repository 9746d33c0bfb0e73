"""A sweep file before validation: nested mappings, addressed by dotted keys."""

import math
import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from search_spaces.errors import BadInput

Document = dict[str, Any]
Schema = TypeVar("Schema", bound=BaseModel)

MAX_NESTING = 30
# `method: npo` is short for `method: {name: npo}`.
COMPONENTS = ("method", "optimizer", "benchmark")
# `downstream: [relearning]` is short for `downstream: {relearning: {}}`.
TASK_LISTS = ("downstream", "diagnostics")


def leaves(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value that is not a mapping with entries, under its dotted key."""
    for key, value in document.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def assigned(document: Document, values: Mapping[str, Any]) -> Document:
    """A copy of `document` with `values` merged in by dotted key."""
    result = deepcopy(document)
    for component in COMPONENTS:
        if isinstance(result.get(component), str):
            result[component] = {"name": result[component]}
    for key, value in leaves(values):
        if key in COMPONENTS and not isinstance(value, Mapping):
            key = f"{key}.name"
        if (listed := key.partition(".")[0]) in TASK_LISTS and listed != key:
            result[listed] = by_name(result.get(listed))
        *parents, last = _steps(key)
        section = result
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[last] = deepcopy(value)
    return result


def _steps(key: str) -> list[str]:
    """The keys of `search.space` are themselves dotted, and stay whole."""
    if found := re.fullmatch(r"search\.space\.(.+?)(?:\.(low|high|log))?", key):
        return ["search", "space", *filter(None, found.groups())]
    if key.count(".") >= MAX_NESTING:
        raise BadInput(f"the key {key:.40}… is nested over {MAX_NESTING} levels deep")
    return key.split(".")


def as_list(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]


def by_name(tasks: Any) -> dict[str, Any]:
    """A list of tasks as a mapping. An entry is a name, `{name: settings}`, or has a `name`."""
    if isinstance(tasks, dict):
        return tasks
    found: dict[str, Any] = {}
    for entry in as_list(tasks or []):
        entry = entry if isinstance(entry, dict) else {str(entry): {}}
        if "name" in entry:
            entry = {str(entry["name"]): {k: v for k, v in entry.items() if k != "name"}}
        for name in entry.keys() & found.keys():
            raise BadInput(f"{name} is listed twice; give it once")
        found |= entry
    return found


def within(key: str, section: str) -> bool:
    return key == section or key.startswith(f"{section}.")


def check_values(value: Any, key: str = "") -> None:
    """Refuse what no setting can hold, even an axis's label or a plug-in's argument."""
    if isinstance(value, dict):
        for name, inner in value.items():
            check_values(inner, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list):
        for inner in value:
            check_values(inner, key)
    elif isinstance(value, str) and "\0" in value:
        raise BadInput(f"{key}: the text holds a NUL character; remove it")
    # JSON, in which trials get their settings, would turn it into null.
    elif isinstance(value, float) and not math.isfinite(value):
        raise BadInput(f"{key}: give a finite number, such as 1e30 for no bound, not {value}")


def validated(schema: type[Schema], document: Document, where: str = "") -> Schema:
    """Validate, turning each complaint into a line that starts with its dotted key."""
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            if problem["type"] == "too_short" and problem["input"]:
                continue  # An echo of the complaint about the list's own entries.
            key = ".".join(str(part) for part in problem["loc"] if not str(part).startswith("<"))
            message = problem["msg"].removeprefix("Value error, ")
            # An address may hold a password.
            is_address = key.startswith("tracking") or "://" in repr(problem["input"])
            if problem["type"] not in ("value_error", "missing") and not is_address:
                message += f", not {problem['input']!r}"
            lines.append(f"{key}: {message}" if key else message)
        raise BadInput("\n".join(lines) + where) from None
