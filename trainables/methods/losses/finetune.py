"""Plain fine-tuning."""

from collections.abc import Sequence

from trainables.interfaces import Episode, Example
from trainables.method import Context
from trainables.unlearning.batch import Batch
from trainables.unlearning.descent import Descent


class Finetune(Descent):
    """An epoch covers the episode's rows to learn or, where it has none, its retain rows."""

    def __init__(self, context: Context) -> None:
        super().__init__(context, Batch.nll)

    @classmethod
    def sides(cls, episode: Episode) -> dict[str, Sequence[Example]]:
        return {"learn": episode.learn or episode.retain}
