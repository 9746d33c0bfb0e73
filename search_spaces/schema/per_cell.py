"""A rule of the `per_cell` section."""

from typing import Any

from search_spaces.schema.settings import Settings


class PerCellRule(Settings):
    """Settings for some cells only."""

    when: dict[str, Any]
    """The cells that the rule applies to, as dotted keys with a value or a list of values. A cell
    must match every key."""
    set: dict[str, Any]
    """The settings that those cells get, by dotted key."""
