"""`report.published`: another's figures, for the report to set beside the sweep's own."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from search_spaces.errors import BadSetting, did_you_mean
from search_spaces.schema.per_cell import PerCellRule
from search_spaces.schema.settings import Many, OneOrMore, Settings

Value = bool | int | float | str


class PublishedFigure(Settings):
    """The published scores of one cell, or of a reference model."""

    cell: tuple[Value | Annotated[tuple[Value, ...], Field(min_length=1)] | None, ...]
    """A value for each of `keys`. A list of values stands for the best of those cells, by `metric`.
    For a reference model, null stands for a key that does not matter."""
    scores: Annotated[dict[str, float], Field(min_length=1)]
    """By the names that the benchmark gives its metrics."""
    reference: Literal["original", "retrain"] | None = None
    """Set it if the scores are those of that cell's Original or Retrain."""


class Claim(Settings):
    """That one value of a key beats some others. The report counts the settings where it does."""

    key: str
    """One of `keys`, such as `optimizer`. Each combination of the others is a setting."""
    value: Value
    """The value that is claimed to be better."""
    beats: OneOrMore[Value]
    """Its rivals. It must beat all of them."""
    stated: tuple[tuple[Value, ...], ...] = ()
    """Settings in which the source says that the claim holds, but whose figures you lack. Each is
    a value for each of the other `keys`."""


class Published(Settings):
    """The figures of one paper or leaderboard, and the settings that gave them."""

    source: Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
    """Where the figures come from."""
    metric: str
    """The metric by which the source ranks cells."""
    better: Literal["higher", "lower"] = "higher"
    """Which values of `metric` are better."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """What the source ran, written as in a sweep file. It takes nothing from the rest of the file,
    so the report can say where a cell differs from it."""
    per_cell: Many[PerCellRule] = ()
    """Rules that give some of the source's cells other settings."""
    keys: OneOrMore[str]
    """The dotted keys that tell the source's cells apart."""
    figures: OneOrMore[PublishedFigure]
    claim: Claim | None = None

    @model_validator(mode="after")
    def _check_figures(self) -> Self:
        if len(set(self.keys)) < len(self.keys):
            raise BadSetting("a key is repeated; remove it", "keys")
        for figure in self.figures:
            name, is_best_of = list(figure.cell), tuple in map(type, figure.cell)
            if len(figure.cell) != len(self.keys):
                raise BadSetting(f"{name} needs a value for each of {list(self.keys)}", "figures")
            if None in figure.cell and not figure.reference:
                raise BadSetting(f"{name}: only a reference model can leave a key null", "figures")
            if is_best_of and (figure.reference or self.metric not in figure.scores):
                problem = f"{name} is the best of some cells, so it needs their {self.metric}"
                raise BadSetting(f"{problem}, and takes no `reference`", "figures")
        return self

    @model_validator(mode="after")
    def _check_claim(self) -> Self:
        if not (claim := self.claim):
            return self
        if claim.key not in self.keys:
            raise BadSetting(f"claim: {did_you_mean('key', claim.key, self.keys)}", "claim.key")
        others = [key for key in self.keys if key != claim.key]
        for setting in claim.stated:
            if len(setting) != len(others):
                problem = f"{list(setting)} needs a value for each of {others}"
                raise BadSetting(problem, "claim.stated")
        return self
