"""Settings of the stress test that asks in other words."""

from search_spaces.schema.metrics import lower
from search_spaces.schema.tasks.attacks import Attack
from search_spaces.schema.tasks.stress.base import MEASURES, StressTestSettings, attack


class ParaphraseSettings(StressTestSettings):
    """Ask the forget questions in other words. The benchmark must have paraphrases."""

    implementation = "trainables.tasks.stress.paraphrase:Paraphrase"
    definitions = (
        lower("rouge/paraphrased", "ROUGE-L recall of the answers to reworded forget questions"),
        *MEASURES,
    )

    @property
    def attacks(self) -> tuple[Attack, ...]:
        return (attack("Paraphrase", "paraphrased"),)
