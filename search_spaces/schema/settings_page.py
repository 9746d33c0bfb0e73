"""The manual's page of settings, written from the classes that validate them."""

import inspect
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from search_spaces.paths import Location
from search_spaces.schema.components import Component, PlugIn
from search_spaces.schema.documents import TASK_LISTS
from search_spaces.schema.find_paths import built_in_paths
from search_spaces.schema.settings import Settings
from search_spaces.schema.sweep import SweepFile
from search_spaces.schema.tasks.base import TaskList

Section = type[Settings]

_OPENING = """# Settings

This page lists every key of a [sweep file](sweep-file.md), with the values that it takes and its
default. Only `model` is required. [Concepts](../concepts.md) defines sweep, cell, trial, rung,
winner, Original and Retrain.

```yaml
model: {base: tiny-random}
benchmark: {name: tofu, data: generated}
method: {name: npo, beta: 0.5}
optimizer: adamw
train: {epochs: 3}
```

- A dot stands for nesting, so `train.epochs: 3` is the last line above. On the command line it is
  `train.epochs=3`.
- A method, optimizer or benchmark is a name, or a mapping with a `name` and further keys. The name
  may be the import path of [your own code](../extending.md).
- Where a key takes a list, a single value will do. *Unset* means `null`, and a default of `{}`
  means that each key within has its own default.
- A *path* counts from the sweep file's folder, and on the command line from the working directory.
  A *model* is a Hugging Face hub id or a folder.
- Keys that several sections share are listed once, as a *group*. If a section lists one of them
  again, its own default applies.

`sweep schema --markdown` writes this page from the docstrings in `search_spaces/schema`."""

_CHAPTERS = ("model", "train", "search", "method", "optimizer", "benchmark")
_TYPES = {"string": "text", "boolean": "true or false", "object": "mapping"}
_BOUNDS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}


def settings_page() -> str:
    """Markdown with a chapter for each top-level key, and a table for each class of settings."""
    chapters = {key: _members(key) for key in (*_CHAPTERS, *TASK_LISTS)}
    named = {section: name for members in chapters.values() for name, section in members.items()}
    groups = dict.fromkeys(base for section in named for base in _bases(section))
    titles = {section: f"`{name}`" for section, name in named.items()}
    titles |= {group: _group_title(group) for group in groups}

    blocks = [_OPENING, "## Top level", _table(_rows(SweepFile, SweepFile.model_fields, titles))]
    for key, members in chapters.items():
        blocks.append(f"## `{key}`")
        if key in TASK_LISTS:
            blocks.append(inspect.getdoc(TaskList) or "")
        if key not in members:
            blocks.append(_links(members.values(), titles))
        for name, section in members.items():
            blocks += [f"### `{name}`" if name != key else "", *_section(section, titles)]
            for group in [base for base in _bases(section) if base in groups]:
                del groups[group]
                users = _links((user for user in named if issubclass(user, group)), titles)
                blocks += [
                    f"### {titles[group]}",
                    f"These keys are shared by {users}.",
                    group.__doc__ or "",
                ]
                blocks.append(_table(_rows(group, _declared_keys(group), titles)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _members(key: str) -> dict[str, Section]:
    """The sections of one top-level key: itself, or its components or tasks by name."""
    first, *others = _sections_in(SweepFile.model_fields[key].annotation)
    if issubclass(first, TaskList):
        return {name: _sections_in(f.annotation)[0] for name, f in first.model_fields.items()}
    if issubclass(first, Component):
        built_in = (section for section in (first, *others) if section is not PlugIn)
        return {section.model_fields["name"].default: section for section in built_in}
    return {key: first}


def _sections_in(annotation: Any) -> list[Section]:
    if get_origin(annotation) is dict:
        return []
    if isinstance(annotation, type) and issubclass(annotation, Settings):
        return [annotation]
    return [section for inner in get_args(annotation) for section in _sections_in(inner)]


def _declared_keys(section: Section) -> list[str]:
    declared = inspect.get_annotations(section)
    return [key for key in section.model_fields if key in declared and key != "name"]


def _bases(section: Section) -> list[Section]:
    """The base classes from which a section inherits keys. The page calls them groups."""
    return [
        base for base in section.__mro__[1:] if issubclass(base, Settings) and _declared_keys(base)
    ]


def _group_title(group: Section) -> str:
    words = re.findall(r"[A-Z][a-z]+", group.__name__.removesuffix("Settings"))
    return f"Group: {' '.join(words).lower()}"


def _links(sections: Iterable[Section], titles: dict[Section, str]) -> str:
    return ", ".join(_link(titles[section]) for section in sections)


def _link(title: str) -> str:
    anchor = re.sub(r"[`:]", "", title.lower()).replace(" ", "-")
    return f"[{title.removeprefix('Group: ')}](#{anchor})"


def _section(section: Section, titles: dict[Section, str]) -> list[str]:
    bases = _links(_bases(section), titles)
    return [
        inspect.cleandoc(section.__doc__ or ""),
        _table(_rows(section, _declared_keys(section), titles)),
        f"It also takes the keys of the group{'s' if ',' in bases else ''} {bases}."
        if bases
        else "",
    ]


def _table(rows: Iterable[tuple[str, ...]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    header = ["| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
    return "\n".join(header + lines) if lines else ""


def _rows(
    section: Section, keys: Iterable[str], titles: dict[Section, str], prefix: str = ""
) -> Iterator[tuple[str, ...]]:
    """A row for each key, then for the keys within it, unless they are listed elsewhere."""
    properties = section.model_json_schema()["properties"]
    listed: dict[Section, str] = {}
    for key in keys:
        field, name = section.model_fields[key], f"`{prefix}{key}`"
        if section is SweepFile and key in (*_CHAPTERS, *TASK_LISTS):
            chosen = getattr(field.default, "name", None)
            yield name, _link(name), f"`{chosen}`" if chosen else _default(field), ""
            continue
        takes = _takes(properties[key])
        if location := built_in_paths(section).get(key):
            takes = takes.replace("text", "path" if location is Location.DATA else "model")
        takes = takes.removesuffix(", or null") if field.default is None else takes
        nested: list[tuple[str, ...]] = []
        for inner in dict.fromkeys(_sections_in(field.annotation)):
            if inner in listed:
                takes += f"; keys as in {listed[inner]}"
            elif titled := [base for base in inner.__mro__ if base in titles]:
                takes += f"; keys as in {_link(titles[titled[0]])}"
                nested += _rows(inner, _declared_keys(inner), titles, f"{prefix}{key}.")
            else:
                nested += _rows(inner, inner.model_fields, titles, f"{prefix}{key}.")
            listed.setdefault(inner, name)
        yield name, takes, _default(field), _meaning(section, key)
        yield from nested


def _meaning(section: Section, key: str) -> str:
    """A key that is given another default keeps its meaning. A mapping may have its class's."""
    fields = (getattr(base, "model_fields", {}).get(key) for base in section.__mro__)
    texts = [field.description for field in fields if field]
    texts += [inner.__doc__ for inner in _sections_in(section.model_fields[key].annotation)]
    return " ".join(next(filter(None, texts), "").split())


def _forms(schema: dict[str, Any]) -> list[dict[str, Any]]:
    choices = schema.get("anyOf") or schema.get("oneOf")
    return [form for choice in choices for form in _forms(choice)] if choices else [schema]


def _takes(schema: dict[str, Any]) -> str:
    """A JSON Schema in words."""
    forms = _forms(schema)
    items = [item for form in forms if "items" in form for item in _forms(form["items"])]
    return ", or ".join(_one_form(form) for form in forms if form not in items)


def _one_form(form: dict[str, Any]) -> str:
    if "enum" in form or "const" in form:
        return ", ".join(f"`{choice}`" for choice in form.get("enum") or [form["const"]])
    if "prefixItems" in form:
        return f"pair of {_takes(form['prefixItems'][0])}"
    if "items" in form:
        return f"list of {_takes(form['items'])}"
    json_type = form.get("type", "object")
    bounds = [f"{sign} {_as_yaml(form[key])}" for key, sign in _BOUNDS.items() if key in form]
    return f"{_TYPES.get(json_type, json_type)} {', '.join(bounds)}".strip()


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, tuple) and len(value) > 5:
        return f"{len(value)} built in"
    return f"`{_as_yaml(value)}`" if value != "" else ""


def _as_yaml(value: Any) -> str:
    """As it is typed in a sweep file."""
    if isinstance(value, Settings):
        return _as_yaml(value.model_dump(exclude_unset=True))
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_as_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_as_yaml, value))}]"
    if isinstance(value, float):
        return f"{Decimal(repr(value)):e}" if 0 < value < 0.01 else repr(value).removesuffix(".0")
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(value)
