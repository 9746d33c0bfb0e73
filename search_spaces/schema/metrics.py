"""How a benchmark or a task says what its metrics mean: as data, which a run folder can store."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal

from search_spaces.schema.settings import Settings


class Metric(Settings):
    """The definition of a metric, which the report prints where that metric first appears.

    Example:
        definitions = (
            Metric(name="recall/*", meaning="The share of facts recalled", better="higher"),
            Metric(name="rows", meaning="The number of rows scored"),
        )
    """

    name: str
    """The metric's name, in which `*` stands for any text. The first definition that fits holds."""
    meaning: str
    """A phrase that a newcomer can follow, without a full stop."""
    better: Literal["higher", "lower"] | None = None
    """Which values are better. Leave it out if neither are, as for a count."""
    main: bool = False
    """For a task: whether the report's findings may quote it."""
    unable: float | None = None
    """For a task: the score of a model that cannot do it at all, such as an accuracy of 0. The
    report says so if Original does no better."""


def find_definition(definitions: Iterable[Metric], key: str) -> Metric | None:
    return next(
        (each for each in definitions if fnmatchcase(key, each.name.replace("[", "[[]"))), None
    )


def higher(name: str, meaning: str) -> Metric:
    return Metric(name=name, meaning=meaning, better="higher")


def lower(name: str, meaning: str) -> Metric:
    return Metric(name=name, meaning=meaning, better="lower")


def neither(name: str, meaning: str) -> Metric:
    return Metric(name=name, meaning=meaning)
