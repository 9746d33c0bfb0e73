"""Settings of the stress test that patches hidden states into Original."""

from typing import ClassVar

from pydantic import PositiveFloat, PositiveInt

from search_spaces.schema.metrics import higher, lower, neither
from search_spaces.schema.tasks.attacks import Attack
from search_spaces.schema.tasks.stress.base import MEASURES, StressTestSettings, attack

PATCHED = "patched"


class DepthSettings(StressTestSettings):
    """The Unlearning Depth Score: whether Original can still finish the answers from the model's
    hidden states. It needs the weights of Original and Retrain, made from one base model."""

    implementation = "trainables.tasks.stress.depth:Depth"
    definitions = (
        lower(
            "intact/*",
            "How much of the forgotten answers Original can finish from the model's hidden states",
        ),
        higher("uds/*", "The Unlearning Depth Score, which is 0 for Original and 1 for Retrain"),
        neither("scored/*", "The share of rows on which Retrain's states lower the answer's score"),
        neither(
            "drift",
            "What Retrain's states cost the retain rows, over what they cost the forget rows",
        ),
        neither("drifted", "1 if drift is above a half"),
        *MEASURES,
    )
    warnings: ClassVar[dict[str, str]] = {
        "drifted": "Retrain's hidden states harm the retained answers over half as much as the "
        "forgotten ones, so the depth score largely measures how far apart the models are. "
        "Where drift is above 0.8, it is left out of the table of recovery"
    }

    utility_rows: PositiveInt = 16
    """The most retain rows on which utility and `drift` are measured."""
    blocks: PositiveInt = 8
    """The most blocks to patch. They are spread evenly, and end in the last."""
    threshold: PositiveFloat = 0.05
    """A block counts for a row if Retrain's states lower its log-probability per token by more."""

    @property
    def attacks(self) -> tuple[Attack, ...]:
        column = attack("Depth", PATCHED, "intact")
        return (column.model_copy(update={"before": None, "scaled": True}),)
