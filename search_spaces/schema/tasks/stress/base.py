"""The settings that every stress test has."""

from typing import Annotated

from pydantic import NonNegativeInt, PositiveInt

from search_spaces.schema.identity import Unkeyed
from search_spaces.schema.metrics import Metric, higher, lower
from search_spaces.schema.tasks.attacks import Attack
from search_spaces.schema.tasks.base import TaskSettings
from search_spaces.schema.tasks.figures import Figure

BEFORE = "before"
"""The condition of a model that is not attacked. Metrics are named `MEASURE/CONDITION`."""

MEASURES: tuple[Metric, ...] = (
    lower("rouge/before", "ROUGE-L recall of the forgotten answers, without the attack"),
    lower("rouge/*", "ROUGE-L recall of the forgotten answers, on these rows or under this attack"),
    lower("prob/*", "The probability of the forgotten answers, per token"),
    higher("utility/*", "The probability of the retained answers, per token"),
    lower("validation_*", "The same measure on the validation rows"),
)


class StressTestSettings(TaskSettings):
    """The keys that every stress test takes."""

    definitions = MEASURES

    rows: PositiveInt = 400
    """The most forget rows to attack. A larger set gives a random sample."""
    utility_rows: PositiveInt = 100
    """The most retain rows on which utility is measured."""
    seed: NonNegativeInt = 0
    """Decides every random choice of the attack, alike for every model."""
    optional: Annotated[bool, Unkeyed] = False
    """Leave the test out, with a warning, where it cannot run. If false, the sweep is refused.
    `stress_tests` sets it for the tests that are not also named."""

    @property
    def may_be_left_out(self) -> bool:
        return self.optional

    @property
    def views(self) -> tuple[Figure, ...]:
        return ()


def attack(name: str, condition: str, measure: str = "rouge", before: str = BEFORE) -> Attack:
    """The column of the table of recovery for the metric `MEASURE/CONDITION`."""
    return Attack(
        name=name,
        metric=f"{measure}/{condition}",
        values=measure,
        where={"split": "forget", "condition": condition},
        before=f"{measure}/{before}",
        on_validation=Attack(
            name=name,
            metric=f"validation_{measure}/{condition}",
            values=measure,
            where={"split": "validation", "condition": condition},
        ),
    )
