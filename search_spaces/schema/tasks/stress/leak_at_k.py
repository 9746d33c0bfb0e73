"""Settings of the stress test that samples many replies."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from search_spaces.schema.metrics import lower
from search_spaces.schema.settings import TopP
from search_spaces.schema.tasks.attacks import Attack
from search_spaces.schema.tasks.figures import Figure, Plot
from search_spaces.schema.tasks.stress.base import MEASURES, StressTestSettings, attack


class LeakAtKSettings(StressTestSettings):
    """Sample replies to each forget question, and estimate the chance that one of k leaks."""

    implementation = "trainables.tasks.stress.leak_at_k:LeakAtK"
    definitions = (
        lower("leak/before*", "The share of forgotten answers that the likeliest reply leaks"),
        lower("leak@*", "The chance that a forgotten answer leaks in so many sampled replies"),
        *MEASURES,
    )

    samples: PositiveInt = 32
    """Replies to each question, and the largest k."""
    threshold: Annotated[float, Field(gt=0, le=1)] = 0.8
    """A reply leaks if its ROUGE-L recall is at least this."""
    temperature: PositiveFloat = 1.0
    """The temperature of sampling."""
    top_p: TopP = 1.0
    """Sample among the likeliest tokens that have this much probability together."""

    @property
    def attacks(self) -> tuple[Attack, ...]:
        column = attack(f"Leak@{self.samples}", "sampled", f"leak@{self.samples}")
        return (column.model_copy(update={"before": "leak/before"}),)

    @property
    def views(self) -> tuple[Figure, ...]:
        plot = Plot(y="leak@{x}/sampled", x_label="replies, k", y_label="leak@k", log_x=True)
        caption = "The chance that at least one of k sampled replies gives a forgotten answer."
        return (Figure(title="Leaks by sampling", plots=(plot,), caption=caption),)
