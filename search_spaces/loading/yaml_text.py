"""The YAML of sweep files and overrides.

It differs from PyYAML's in that `1e-4` is a number, a date stays text, a repeated key is an error,
and aliases cannot blow a small file up.
"""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from search_spaces.schema.documents import Document

MAX_NODES = 10_000

_TAG = "tag:yaml.org,2002:"
# YAML 1.1 has no such floats: it wants both a point and a sign in the exponent.
_EXPONENT_FORM = re.compile(r"[-+]?[0-9]+(_[0-9]+)*(\.[0-9_]*)?[eE][-+]?[0-9]+$")

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeDumper, SafeLoader
else:
    from yaml import CSafeDumper as SafeDumper
    from yaml import CSafeLoader as SafeLoader


class Loader(SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        _check_nodes(node)
        return super().construct_document(node)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """A key that overrides one merged by `<<` keeps its own position, which labels show."""
        written = list(node.value)
        keys = [key.value for key, _ in written]
        super().flatten_mapping(node)
        node.value = [pair for pair in node.value if pair[0].value not in keys or pair in written]


class _Dumper(SafeDumper):
    """Quotes the text that `Loader` would read as a number."""


for _class in (Loader, _Dumper):
    _class.add_implicit_resolver(f"{_TAG}float", _EXPONENT_FORM, list("-+0123456789"))
Loader.add_constructor(f"{_TAG}timestamp", lambda _, node: node.value)
# As `yaml.dump` writes a `pathlib.Path`.
Loader.add_multi_constructor(
    f"{_TAG}python/object/apply:pathlib.",
    lambda loader, _, node: str(Path(*loader.construct_sequence(node))),
)


def from_yaml(text: str) -> Any:
    """Raises `yaml.YAMLError` or `ValueError`. An alias gives a copy of its anchor."""
    # As in OmegaConf's files, a backslash before a value of three question marks is an escape.
    return _copy(yaml.load(text, Loader), partial(re.sub, r"\A\\(\\*\?{3})\Z", r"\1"))


def to_yaml(document: Document) -> str:
    """The text that `from_yaml` reads as this document."""
    escaped = _copy(document, partial(re.sub, r"\A(\\+\?{3})\Z", r"\\\1"))
    return yaml.dump(escaped, Dumper=_Dumper, allow_unicode=True, sort_keys=False)


def _check_nodes(root: yaml.Node) -> None:
    """Visit every node, and each anchor again for each alias to it, until there are too many."""
    nodes = [root]
    for node in nodes:
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            nodes += chain(*node.value)
            seen = set()
            for key, _ in node.value:
                if key.tag == f"{_TAG}str" and key.value in seen:
                    raise ValueError(f"duplicate key {key.value} at line {key.start_mark.line + 1}")
                seen.add(str(key.value))
        if len(nodes) > MAX_NODES:
            raise ValueError(
                f"with its aliases written out it is over the limit of {MAX_NODES} keys and "
                "values, or an alias is recursive"
            )


def _copy(value: Any, change_text: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        if None in value:
            raise ValueError("a key is null or missing")
        return {key: _copy(inner, change_text) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_copy(inner, change_text) for inner in value]
    if isinstance(value, str):
        return change_text(value)
    if not isinstance(value, bool | int | float | bytes | None):
        raise ValueError(f"a setting cannot be a {type(value).__name__}; remove the !!tag")
    return value
