"""`report.compare`: the differences between cells that a user asks for."""

from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import Field, model_validator

from search_spaces.errors import BadSetting, did_you_mean
from search_spaces.schema.settings import Many, Settings

Label = str | bool | int | float | None
_KEY = "report.compare"


def label_text(key: str, value: Label) -> str:
    """A word stands alone, and any other value after the last part of its key: `epochs=5`."""
    return value if isinstance(value, str) else f"{key.rpartition('.')[2]}={value}"


class NamedComparison(Settings):
    """Cells to compare. Give either `along` or `against`."""

    along: Many[str] = ()
    """Axes of `cells`. Cells that differ only in these are compared with each other."""
    against: dict[str, Label] = Field(default_factory=dict)
    """A baseline, as a value on one or more axes. Each cell is compared with the one that has
    those values, and is like it on the other axes."""

    @property
    def axes(self) -> tuple[str, ...]:
        return self.along or tuple(self.against)

    def is_baseline(self, axes: Mapping[str, Label]) -> bool:
        return all(key in axes and _is_same(axes[key], v) for key, v in self.against.items())

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if bool(self.along) == bool(self.against):
            raise ValueError("give either `along: AXIS` or `against: {AXIS: VALUE}`")
        return self


def check_comparisons(
    comparisons: Sequence[NamedComparison], cells: Sequence[Mapping[str, Label]]
) -> None:
    """Raise `BadSetting` for an axis or a baseline that none of the cells' `axes` has."""
    known = {key for axes in cells for key in axes}
    for comparison in comparisons:
        if not known:
            raise BadSetting("the sweep has no axis to compare on; list one under `cells`", _KEY)
        for key in comparison.axes:
            if key not in known:
                raise BadSetting(did_you_mean("axis", key, known), _KEY)
        for key, value in comparison.against.items():
            values = [axes[key] for axes in cells if key in axes]
            if not any(_is_same(value, other) for other in values):
                raise BadSetting(did_you_mean(key, value, set(map(str, values))), _KEY)
        if not any(map(comparison.is_baseline, cells)):
            raise BadSetting(f"no cell has all of {comparison.against}; name one that does", _KEY)


def _is_same(one: Label, other: Label) -> bool:
    """A label is text, even where it reads as a number."""
    return one == other or str(one) == str(other)
