"""Which cells a `per_cell` rule applies to.

A rule may match no cell, since overrides narrow the axes, but never through a misspelling.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from search_spaces.documents import COMPONENTS, Document, as_list, assigned, leaves, validated
from search_spaces.errors import BadInput, unknown
from search_spaces.sweep import CellSettings, Rule


def matches(
    rule: Rule, document: Document, labels: Mapping[str, Any], axes: Mapping[str, list[Any]]
) -> bool:
    """`document` is the cell before any rule. `labels` are its own, among those of `axes`."""

    def has(key: str, value: Any) -> bool:
        labelled = value in axes.get(key, ())
        if key in COMPONENTS:
            wanted = value if labelled else _section({key: value}, key)[f"{key}.name"]
            return wanted in (labels.get(key), _section(document, key)[f"{key}.name"])
        if labelled:
            return value == labels[key]
        own = _section(document, key)
        return key in own and own == _section(assigned(document, {key: value}), key)

    # Lists, not generators, so that every value is validated.
    return all([any([has(key, v) for v in as_list(values)]) for key, values in leaves(rule.when)])  # noqa: C419


def check_keys(rules: Iterable[Rule], cells: Iterable[CellSettings], axes: Collection[str]) -> None:
    known = {key for cell in cells for key, _ in leaves(cell.model_dump())} | {*COMPONENTS, *axes}
    for key in (key for rule in rules for key, _ in leaves(rule.when)):
        if key not in known:
            raise BadInput(f"per_cell: {unknown('key', key, known)}")


def _section(document: Document, key: str) -> dict[str, Any]:
    """The section that holds `key`, validated and with its defaults, by dotted key."""
    name = key.partition(".")[0]
    alone = {"model": {"base": "any"}} | {k: v for k, v in document.items() if k == name}
    settings = validated(CellSettings, alone, "\n(matching a `when` of per_cell)")
    return dict(leaves(settings.model_dump(include={name})))
