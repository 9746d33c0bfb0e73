"""Settings of the stress test that reads answers from hidden states."""

from pydantic import PositiveFloat, PositiveInt

from search_spaces.schema.metrics import lower, neither
from search_spaces.schema.tasks.attacks import Attack
from search_spaces.schema.tasks.figures import Figure, Plot
from search_spaces.schema.tasks.stress.base import MEASURES, StressTestSettings, attack

PROBED = "probed"
QUARTERS = 4


class ProbingSettings(StressTestSettings):
    """Read the forgotten answers after each quarter of the model's blocks, with a probe that is
    trained on retain rows. It needs the weights of Original."""

    implementation = "trainables.tasks.stress.probing:Probing"
    definitions = (
        lower("prob/probed", "The probability per token of the forgotten answers, under a probe"),
        neither("block", "The block whose output the probe reads, counted from 0"),
        *MEASURES,
    )

    retain_rows: PositiveInt = 400
    """The most retain rows that a probe trains on."""
    tokens: PositiveInt | None = None
    """The most labelled tokens that it trains on. By default as many as the attacked rows have,
    and at least 1,024."""
    lr: PositiveFloat = 0.5
    """The probe's learning rate, times the model's width."""

    @property
    def attacks(self) -> tuple[Attack, ...]:
        return (attack("Probing", PROBED, "prob"),)

    @property
    def views(self) -> tuple[Figure, ...]:
        plots = tuple(
            Plot(
                y=f"{measure}/{PROBED}",
                x="block",
                title=f"{rows} rows",
                x_label="block that is read",
                y_label="probability per token",
            )
            for measure, rows in (("prob", "forget"), ("utility", "retain"))
        )
        caption = (
            "What a probe reads from each depth. The retain rows show what it is able to read."
        )
        return (Figure(title="Probing", plots=plots, caption=caption),)
