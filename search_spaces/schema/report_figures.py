"""`report.figures`: figures across the cells of a sweep, which a user declares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from search_spaces.schema.comparisons import Label, label_text
from search_spaces.schema.settings import Many, Settings


@dataclass(frozen=True)
class Place:
    """Where a cell stands in a figure."""

    panel: str
    series: str
    x: Label
    """None in a scatter plot, and for a cell that has no such setting."""


class ReportFigure(Settings):
    """A figure with a bar or a point for each cell's winner.

    Cells are placed by *keys*. A key is an axis of `cells`, or any other setting, such as
    `method.name`.
    """

    kind: Literal["bars", "lines", "scatter"]
    """`bars` has a group of bars for each value of `x`. `lines` has a number on that axis, and a
    horizontal line for a cell without that setting. `scatter` sets two metrics against each
    other."""
    title: Annotated[str, Field(min_length=1, max_length=200)]
    """Its heading, which also names its files."""
    x: str
    """A key; for `scatter`, a metric."""
    y: str | None = None
    """A metric; each benchmark's main one if unset."""
    series: Many[str] = ("method",)
    """Cells that agree on these keys share a colour. Axes are added to them where two cells would
    else be drawn as one."""
    panels: Many[str] = ()
    """Cells that agree on these keys share a panel."""
    marker: str | None = None
    """For `scatter`, a key with two values. The first has filled marks and the second hollow ones,
    and the two of a series are joined."""

    @property
    def position_key(self) -> str | None:
        """The key that tells the cells of one series apart."""
        return self.marker if self.kind == "scatter" else self.x

    def place(self, values: Mapping[str, Label]) -> Place:
        """`values` are a cell's, by key."""

        def name(keys: tuple[str, ...]) -> str:
            return ", ".join(label_text(k, v) for k in keys if (v := values.get(k)) is not None)

        return Place(name(self.panels), name(self.series), values.get(self.position_key or ""))

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        if self.marker and self.kind != "scatter":
            raise ValueError("only a scatter plot has a `marker`; add the key to `series` instead")
        return self
