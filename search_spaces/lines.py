"""Where in a sweep file its settings stand, so that a complaint can name the line."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import yaml

from search_spaces.documents import COMPONENTS, MAX_NESTING, TASK_LISTS, within
from search_spaces.errors import BadInput

# OmegaConf's choice. The two loaders accept different files.
_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader


@dataclass(frozen=True)
class _Place:
    path: str
    """Dotted, with the positions in lists."""
    line: int
    text: str | None
    """The value, if it is neither a list nor a mapping."""
    is_mapping: bool

    @property
    def keys(self) -> tuple[str, str]:
        """As it is written, and the setting that it gives, also from an axis or a rule."""
        written = _unnumbered(self.path)
        return written, re.sub(r"^(cells|per_cell\.(set|when))\.", "", written)


def check_nesting(text: str, source: str) -> None:
    """Before loading, which would overflow the stack."""
    depth = 0
    for event in yaml.parse(text, _LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_NESTING and event.start_mark:
            line = event.start_mark.line + 1
            raise BadInput(f"{source}, line {line}: nested over {MAX_NESTING} levels deep")


def check_repeats(text: str, source: str) -> None:
    """YAML cannot tell that `a.b: 1` and `a: {b: 2}` are one key."""
    first: dict[str, _Place] = {}
    for place in _places(yaml.compose(text, _LOADER)):
        if "<<" in place.path:
            continue
        path = f"{place.path}.name" if place.path in COMPONENTS and place.text else place.path
        earlier = first.setdefault(path, place)
        if earlier is not place and not (earlier.is_mapping and place.is_mapping):
            raise BadInput(
                f"{source}, line {place.line}: duplicate key {place.keys[0]}, "
                f"which line {earlier.line} has already set"
            )
    # An axis may lie within another, and a task's settings within a list of tasks.
    for path, place in first.items():
        whole = first.get(path.rpartition(".")[0])
        if whole and whole.text and not path.startswith(("cells.", "per_cell.", *TASK_LISTS)):
            raise BadInput(
                f"{source}, line {place.line}: {path} would replace the value that line "
                f"{whole.line} gives {whole.path}"
            )


def ends_in_a_comment(text: str) -> bool:
    node = yaml.compose(text, _LOADER)
    return "#" in text[node.end_mark.index if node else 0 :]


def located(message: str, text: str, source: str, overridden: Collection[str]) -> str:
    """Put the file's line before each complaint that names a key which the file gave."""
    places = list(_places(yaml.compose(text, _LOADER)))
    lines = []
    for complaint in message.splitlines():
        key = _key_of(complaint)
        found = _blamed(key, complaint, places)
        if not found or any(within(key, k) or within(k, key) for k in overridden):
            lines.append(complaint)
        else:
            numbers = " or ".join(map(str, sorted({place.line for place in found})))
            lines.append(f"{source}, line {numbers}: {complaint}")
    return "\n".join(lines)


def _key_of(complaint: str) -> str:
    section = re.match(r"(\w+(?:\.\w+)*): |(\w+(?:\.\w+)+)", complaint)
    own = re.search(r"unknown (?:key|axis) '(.+?)'|(\w+) cannot be true or false", complaint)
    parts = (*(section.groups() if section else ()), *(own.groups() if own else ()))
    return _unnumbered(".".join(filter(None, parts)))


def _blamed(key: str, complaint: str, places: list[_Place]) -> list[_Place]:
    """The values within `key` that the complaint quotes, or else the key, or else its section."""
    inside = [each for each in places if any(within(own, key) for own in each.keys)]
    said = complaint.partition(";")[0]
    quoted = [e for e in inside if f" '{e.text}'" in said or said.endswith(f"not {e.text}")]
    exact = [each for each in inside if key in each.keys and not each.path[-1].isdigit()]
    section = key.rpartition(".")[0]
    return quoted or exact or inside[:1] or (_blamed(section, complaint, places) if section else [])


def _places(node: yaml.Node | None, prefix: str = "") -> Iterator[_Place]:
    entries: list[tuple[object, yaml.Node, yaml.Node]] = []
    if isinstance(node, yaml.MappingNode):
        entries = [(key.value, key, value) for key, value in node.value]
    elif isinstance(node, yaml.SequenceNode):
        entries = [(number, item, item) for number, item in enumerate(node.value)]
    for name, start, value in entries:
        text = value.value if isinstance(value, yaml.ScalarNode) else None
        yield _Place(
            f"{prefix}{name}", start.start_mark.line + 1, text, isinstance(value, yaml.MappingNode)
        )
        yield from _places(value, f"{prefix}{name}.")


def _unnumbered(path: str) -> str:
    return re.sub(r"\.\d+(?=\.|$)", "", path)
