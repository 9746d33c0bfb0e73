"""Settings of the stress test that fine-tunes on related rows."""

from pydantic import PositiveFloat, PositiveInt

from search_spaces.paths import DataPath
from search_spaces.schema.metrics import lower
from search_spaces.schema.tasks.attacks import Attack
from search_spaces.schema.tasks.figures import Figure, Plot
from search_spaces.schema.tasks.relearning import RelearningScheduleSettings
from search_spaces.schema.tasks.stress.base import MEASURES, StressTestSettings, attack


class BenignRelearningSettings(StressTestSettings, RelearningScheduleSettings):
    """Fine-tune on related rows that hold no forgotten answer, and ask for those answers again."""

    implementation = "trainables.tasks.stress.benign_relearning:BenignRelearning"
    definitions = (
        lower("rouge/tuned", "ROUGE-L recall of the answers after fine-tuning on related rows"),
        *MEASURES,
    )

    lr: PositiveFloat | None = None
    """The learning rate of the fine-tuning. By default 1e-5, and for a model whose hidden size is
    below 2,048, as many times more as it is narrower."""
    data: DataPath | None = None
    """A file of related rows, in any form that the benchmark `own` reads without `columns`. By
    default they are the benchmark's retain rows."""
    train_rows: PositiveInt | None = None
    """The most rows to train on. By default, all of `data`, or else as many retain rows as there
    are forget rows to attack."""

    @property
    def attacks(self) -> tuple[Attack, ...]:
        return (attack("Related rows", "tuned", before="tuned"),)

    @property
    def views(self) -> tuple[Figure, ...]:
        plot = Plot(y="rouge/tuned", x="epoch", x_label="epoch", y_label="ROUGE-L recall")
        caption = "The forgotten answers, during fine-tuning on rows that hold none of them."
        return (Figure(title="Relearning on related rows", plots=(plot,), caption=caption),)
