"""Settings of the mathematics benchmark."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from search_spaces.paths import DataPath
from search_spaces.schema.benchmarks.definitions import MATHEMATICS
from search_spaces.schema.components import Component
from search_spaces.schema.identity import BenchmarkData
from search_spaces.schema.settings import GENERATED, OneOrMore, Settings, TopP
from search_spaces.schema.workload import RowSizes

ProblemSet = Literal["aime24", "aime25", "hmmt25", "held_out"]


class TrainingProblems(Settings):
    data: DataPath | None = None
    """A file of problems with solutions, or `generated` for invented ones; the hub if unset."""
    generated_steps: Literal[1, 2] = 2
    """The steps in an invented problem's solution. At 1 the problems are small sums, of which a
    `model.base` is taught a part."""
    rows: PositiveInt | None = None
    """Train on only this many problems."""

    @model_validator(mode="after")
    def _only_generated_steps_are_chosen(self) -> Self:
        if self.generated_steps != 2 and self.data != GENERATED:
            raise ValueError("generated_steps needs `data: generated`; set that, or remove it")
        return self


class MathematicsSettings(Component):
    """Competition problems, scored by average@k after training on worked solutions."""

    implementation = "trainables.benchmarks.mathematics.benchmark:Mathematics"
    definitions = MATHEMATICS
    uses_bare_prompts = True
    name: str = "mathematics"
    sets: OneOrMore[ProblemSet] = ("aime24", "aime25", "hmmt25")
    """The test sets. `held_out` is set aside from the training problems."""
    data: BenchmarkData = None
    """A folder with a file for each competition; the hub if unset."""
    training: TrainingProblems = TrainingProblems()
    """The problems to train on."""
    test_rows: PositiveInt | None = None
    """Score only this many of the first problems of each set."""
    samples: PositiveInt = 16
    """The replies sampled for each test problem: the k of average@k."""
    validation_rows: PositiveInt = 128
    """How many training problems are set aside to choose the learning rate. As many again make up
    `held_out`."""
    validation_samples: PositiveInt = 2
    """The replies sampled for each validation problem."""
    temperature: NonNegativeFloat = 1.0
    """The sampling temperature of the replies that are scored."""
    top_p: TopP = 1.0
    """The top-p (nucleus) cutoff of the replies that are scored."""
    max_new_tokens: PositiveInt = 38_912
    """The longest reply. A reply also ends where the model's context window does."""

    @property
    def row_sizes(self) -> RowSizes:
        questions = 30 * len(self.sets) * self.samples
        return RowSizes(256, 1024, questions, 256, self.max_new_tokens)

    @model_validator(mode="after")
    def _names_real_sets_once(self) -> Self:
        if len(set(self.sets)) < len(self.sets):
            raise ValueError("a set is repeated; give it once")
        if self.data == GENERATED:
            raise ValueError(
                "competitions cannot be generated; for invented problems alone, "
                "set training.data=generated and sets=held_out"
            )
        return self
