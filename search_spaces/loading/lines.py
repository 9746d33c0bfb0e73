"""The lines on which a sweep file gives its settings, so that an error can name them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import yaml

from search_spaces.errors import BadInput, BadSetting
from search_spaces.loading.yaml_text import Loader
from search_spaces.schema.documents import (
    COMPONENTS,
    MAX_NESTING,
    TASK_LISTS,
    is_within,
    overlaps,
    setting_key,
)


@dataclass(frozen=True)
class _Entry:
    """An entry of a mapping or a list in the file."""

    path: str
    """Dotted, with the positions in lists."""
    line: int
    text: str | None
    """The value, if it is neither a list nor a mapping."""
    is_mapping: bool
    is_list_item: bool

    @property
    def keys(self) -> tuple[str, str]:
        """Its key as written, such as `cells.train.epochs`, and that of the setting it gives."""
        written = _without_positions(self.path)
        return written, setting_key(written)


def check_nesting(text: str, source: str) -> None:
    """Refuse deep nesting before the text is loaded, which would overflow the stack."""
    depth = 0
    for event in yaml.parse(text, Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_NESTING and event.start_mark:
            line = event.start_mark.line + 1
            raise BadInput(f"{source}, line {line}: nested over {MAX_NESTING} levels deep")


def check_repeats(text: str, source: str) -> None:
    """Refuse a key given in two forms, such as `a.b: 1` and `a: {b: 2}`, as YAML does not."""
    first: dict[str, _Entry] = {}
    for entry in _entries(yaml.compose(text, Loader)):
        if "<<" in entry.path:
            continue
        path = f"{entry.path}.name" if entry.path in COMPONENTS and entry.text else entry.path
        earlier = first.setdefault(path, entry)
        if earlier is not entry and not (earlier.is_mapping and entry.is_mapping):
            raise BadInput(
                f"{source}, line {entry.line}: duplicate key {entry.keys[0]}, "
                f"which line {earlier.line} has already set"
            )
    # An axis may lie within another, and a task's settings within a list of tasks.
    for path, entry in first.items():
        parent = first.get(path.rpartition(".")[0])
        if parent and parent.text and not path.startswith(("cells.", "per_cell.", *TASK_LISTS)):
            raise BadInput(
                f"{source}, line {entry.line}: {path} would replace the value that line "
                f"{parent.line} gives {parent.path}"
            )


def ends_in_a_comment(text: str) -> bool:
    node = yaml.compose(text, Loader)
    return "#" in text[node.end_mark.index if node else 0 :]


def with_line(error: BadSetting, text: str, source: str, overridden: Collection[str]) -> str:
    """The error's message, after the line of `text` that is to blame, if there is one.

    The file is not to blame for the keys in `overridden`, which the command line gave.
    """
    if error.errors:
        return "\n".join(with_line(part, text, source, overridden) for part in error.errors)
    key = _without_positions(error.key)
    if not key or overlaps(key, overridden):
        return str(error)
    blamed = _entries_to_blame(key, error.value, list(_entries(yaml.compose(text, Loader))))
    numbers = " or ".join(map(str, sorted({entry.line for entry in blamed})))
    return f"{source}, line {numbers}: {error}" if blamed else str(error)


def _entries_to_blame(key: str, value: object, entries: list[_Entry]) -> list[_Entry]:
    """Those within `key` that hold `value`; or else the key's own; or else its section's."""
    inside = [entry for entry in entries if any(is_within(k, key) for k in entry.keys)]
    if not inside and "." in key:
        return _entries_to_blame(key.rpartition(".")[0], value, entries)
    with_value = [entry for entry in inside if value is not None and entry.text == str(value)]
    exact = [entry for entry in inside if key in entry.keys and not entry.is_list_item]
    return with_value or exact or inside[:1]


def _entries(node: yaml.Node | None, prefix: str = "") -> Iterator[_Entry]:
    children: list[tuple[object, yaml.Node, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        children = [(key.value, key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        children = [(position, item, item) for position, item in enumerate(node.value)]
    for name, start, value in children:
        text = value.value if isinstance(value, yaml.ScalarNode) else None
        line, is_mapping = start.start_mark.line + 1, isinstance(value, yaml.MappingNode)
        yield _Entry(f"{prefix}{name}", line, text, is_mapping, isinstance(name, int))
        yield from _entries(value, f"{prefix}{name}.")


def _without_positions(path: str) -> str:
    return re.sub(r"\.\d+(?=\.|$)", "", path)
