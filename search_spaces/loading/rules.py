"""Which cells a `per_cell` rule applies to.

A rule may match no cell, since overrides narrow the axes, but never through a misspelling.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from search_spaces.errors import BadSetting, did_you_mean
from search_spaces.schema.documents import (
    COMPONENTS,
    Document,
    as_list,
    dotted_items,
    validate,
    with_values,
)
from search_spaces.schema.per_cell import PerCellRule
from search_spaces.schema.sweep import CellSettings


def apply_rules(
    rules: Iterable[PerCellRule],
    document: Document,
    point: Document,
    labels: Mapping[str, Any],
    axes: Mapping[str, list[Any]],
) -> Document:
    """`document`, then the rules that match the cell, then its values on the axes (`point`)."""
    before_rules = with_values(document, point)
    for rule in rules:
        if _matches(rule, before_rules, labels, axes):
            document = with_values(document, rule.set)
    return with_values(document, point)


def _matches(
    rule: PerCellRule, document: Document, labels: Mapping[str, Any], axes: Mapping[str, list[Any]]
) -> bool:
    """Whether a cell meets the rule's `when`.

    `document` is the cell's settings before any rule. `labels` are the cell's label on each axis,
    and `axes` all the labels on each axis. A `when` may name a label or a setting's value.
    """

    def has(key: str, value: Any) -> bool:
        labelled = value in axes.get(key, ())
        if key in COMPONENTS:
            wanted = value if labelled else _section({key: value}, key)[f"{key}.name"]
            return wanted in (labels.get(key), _section(document, key)[f"{key}.name"])
        if labelled:
            return value == labels[key]
        section = _section(document, key)
        return key in section and section == _section(with_values(document, {key: value}), key)

    # Lists, not generators, so that every value is validated.
    met = [[has(key, v) for v in as_list(values)] for key, values in dotted_items(rule.when)]
    return all(map(any, met))


def check_keys(
    rules: Iterable[PerCellRule], cells: Iterable[CellSettings], axes: Collection[str]
) -> None:
    """Refuse a `when` with a key that no cell has."""
    known = {*COMPONENTS, *axes}
    known |= {key for cell in cells for key, _ in dotted_items(cell.model_dump())}
    for key in (key for rule in rules for key, _ in dotted_items(rule.when)):
        if key not in known:
            raise BadSetting(f"per_cell: {did_you_mean('key', key, known)}", f"per_cell.when.{key}")


def _section(document: Document, key: str) -> dict[str, Any]:
    """The section that holds `key`, validated and with its defaults, by dotted key."""
    name = key.partition(".")[0]
    only_section = {"model": {"base": "any"}} | {k: v for k, v in document.items() if k == name}
    settings = validate(CellSettings, only_section, "(matching a `when` of per_cell)")
    return dict(dotted_items(settings.model_dump(include={name})))
