"""Visiting each text in a sweep file, along with the code that will be given it.

What a text means depends on that code: `method.encoder` is a model's folder for `sleep`, and may be
a plain word for a plug-in. A sweep file can name several methods, so the nearest choice counts:

1. the one in the same value of an axis, or in the same `per_cell` rule;
2. otherwise, all those on the axes;
3. otherwise, all those that the rest of the file names.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from search_spaces.schema.documents import (
    COMPONENTS,
    TASK_LISTS,
    Document,
    is_import_path,
    setting_key,
)

# Splits a key into a section that chooses code, such as `method` or `downstream.my_lab:Probe`, and
# the first key within it.
_SECTION = re.compile(
    rf"(?P<section>{'|'.join(COMPONENTS)}|(?:{'|'.join(TASK_LISTS)})\.(?P<task>[\w.]+:\w+|[^.]+))"
    r"(?:$|\.(?P<argument>[^.]+))"
)
# A section → its names in one cell or another, such as {"method": {"npo", "my_lab:loss"}}.
_Choices = dict[str, set[str]]


@dataclass(frozen=True)
class TextSetting:
    key: str
    """Dotted, and without a prefix such as `cells.`."""
    text: str
    is_for_built_in: bool = True
    plugins: tuple[str, ...] = ()
    """The import paths of the plug-ins that may be given it."""
    argument: str = ""
    """The argument of those plug-ins that holds it."""


def map_texts(document: Document, change: Callable[[TextSetting], Any], whole: Document) -> Any:
    """A copy of `document`, with `change(setting)` in place of each text.

    `document` is a cell's settings, a sweep file, or overrides. `whole` is the sweep file with its
    overrides applied, since either may choose the code for the other's settings.
    """
    on_axes = list(_nodes(whole.get("cells"), "cells"))
    labels = {
        str(node["label"]): str(node["name"])
        for _, node in on_axes
        if isinstance(node, dict) and node.keys() >= {"label", "name"}
    }

    def choices_in(nodes: list[tuple[str, Any]]) -> _Choices:
        choices: _Choices = {}
        for key, value in nodes:
            match = _SECTION.match(setting_key(key).removesuffix(".name"))
            if match and not match["argument"] and isinstance(value, str):
                # A `when` may give a label: the user's own, or one such as `npo(beta=0.5)`.
                name = labels.get(value, value.partition("(")[0])
                choices.setdefault(match["section"], set()).add(name)
        return choices

    def walk(value: Any, key: str, choices: _Choices) -> Any:
        if isinstance(value, list | tuple):
            return [walk(item, key, choices) for item in value]
        if isinstance(value, dict):
            if key.startswith(("cells", "per_cell")):
                choices = choices | choices_in(list(_nodes(value, key)))
            return {k: walk(v, _child_key(value, key, k), choices) for k, v in value.items()}
        if isinstance(value, str):
            return change(_text_setting(setting_key(key), value, choices))
        return value

    # A `when` narrows its own rule, but chooses no code for the rest of the file.
    anywhere = [(key, node) for key, node in _nodes(whole) if not key.startswith("per_cell.when")]
    return walk(document, "", choices_in(anywhere) | choices_in(on_axes))


def _text_setting(key: str, text: str, choices: _Choices) -> TextSetting:
    if not (match := _SECTION.match(key)):
        return TextSetting(key, text)
    # Without a `name`, a task is named by its key, and a component is the default built-in.
    names = choices.get(match["section"]) or {match["task"] or "default"}
    plugins = tuple(sorted(filter(is_import_path, names)))
    return TextSetting(key, text, len(plugins) < len(names), plugins, match["argument"] or "")


def _nodes(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every mapping and single value, under its dotted key without the positions in lists."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from _nodes(item, key)
        return
    yield key, value
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield from _nodes(inner, _child_key(value, key, name))


def _child_key(mapping: Document, key: str, child: str) -> str:
    """`downstream: [{name: lm_eval, data: …}]` gives the key `downstream.lm_eval.data`."""
    if "name" in mapping and setting_key(key) in TASK_LISTS:
        key = f"{key}.{mapping.get('label', mapping['name'])}"
    return f"{key}.{child}".lstrip(".")
