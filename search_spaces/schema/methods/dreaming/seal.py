"""Settings of SEAL."""

from dataclasses import replace
from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from search_spaces.schema.methods.dreaming.test_time_training import InnerTrialsSettings
from search_spaces.schema.settings import TopP
from search_spaces.schema.train import Lora, Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class GeneratorAdapter(Lora):
    """The LoRA adapter that is trained on a round's rewarded dreams, and then merged into the
    model."""

    rank: PositiveInt = 64
    alpha: PositiveFloat = 128.0
    lr: PositiveFloat = 3e-4
    """The adapter's learning rate."""
    epochs: PositiveInt = 2
    """Passes over the rewarded dreams."""
    batch_size: PositiveInt = 10
    """Dreams in one optimizer step."""


class SelfEditingSettings(InnerTrialsSettings):
    """A dream, or self-edit, is training data or a training plan that the model writes for a
    task."""

    rounds: NonNegativeInt = 2
    """Rounds of ReST-EM, in each of which the model writes dreams and is trained on the rewarded
    ones. At 0 the starting model writes the dreams."""
    tasks: PositiveInt | None = None
    """The practice tasks in each round; all of them if unset. Successive rounds take the next
    ones."""
    dreams: PositiveInt = 5
    """The dreams that are tried on each practice task."""
    repeats: PositiveInt = 1
    """How many inner trials each dream gets. Their scores are averaged."""
    reward: Literal["improved", "best", "solved"] = "improved"
    """Which dreams are learned: those that raise the score, each task's best, or perfect ones."""
    shuffle_rewards: bool = False
    """A control: deal a round's rewards to its dreams at random. What is still gained does not come
    from the rewards."""
    test_dreams: PositiveInt = 1
    """The dreams written for each test task. Each is a separate attempt, unless the benchmark pools
    them."""
    temperature: PositiveFloat = 1.0
    """The sampling temperature of dreams."""
    top_p: TopP = 0.95
    """The top-p (nucleus) cutoff of dreams."""
    max_new_tokens: PositiveInt = 1024
    """The most tokens in a dream."""
    generator: GeneratorAdapter = GeneratorAdapter()

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        [trial], tokens = super().memory_use(rows, train), rows.answer + self.max_new_tokens
        dreams = min(self.generator.batch_size, train.micro_batch_size or self.generator.batch_size)
        on_dreams = max(trial.positions, train.micro_rows * self.max_new_tokens)
        return [
            replace(trial, positions=on_dreams, sampled=self.dreams * tokens),
            replace(trial, positions=dreams * tokens, adapter=self.generator),
        ]


class SealSettings(SelfEditingSettings):
    """SEAL: the model writes its own training data, and learns from the edits that worked."""

    implementation = "trainables.methods.dreaming.seal:Seal"
    name: str = "seal"
    reward: Literal["improved", "best", "solved"] = "best"
    """Which dreams are learned: those that raise the score, each task's best, or perfect ones."""
