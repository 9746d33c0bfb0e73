"""Settings of the methods that adapt to each task when they are tested on it."""

from pydantic import PositiveFloat, PositiveInt

from search_spaces.schema.components import Component
from search_spaces.schema.settings import Settings
from search_spaces.schema.train import Lora, Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class TaskAdapter(Lora):
    rank: PositiveInt = 32
    alpha: PositiveFloat = 64.0


class PooledTraining(Settings):
    """Used instead of `train.epochs` and `train.batch_size` where a benchmark adapts once to all
    its tasks."""

    epochs: PositiveInt = 3
    """Passes over the rows of all tasks."""
    batch_size: PositiveInt = 8
    """Rows in one optimizer step."""


class InnerTrialsSettings(Component):
    """An inner trial trains a fresh adapter on one task, and scores it on that task."""

    adapter: TaskAdapter = TaskAdapter()
    """The LoRA adapter of an inner trial. It trains at the trial's learning rate, with
    `train.epochs` and `train.batch_size`."""
    max_steps: PositiveInt | None = None
    """A self-edit that would take more optimizer steps counts as a failed attempt."""
    pooled: PooledTraining = PooledTraining()
    shuffle_tasks: bool = False
    """A control: at a test, adapt to another task's passage or demonstrations. What is still gained
    does not come from the task."""

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        return [MethodMemory(train.micro_rows * rows.tokens, frozen=True, adapter=self.adapter)]


class PassageOnlySettings(InnerTrialsSettings):
    """A baseline: fine-tuning on a task's own passage or demonstrations, and nothing else."""

    implementation = "trainables.methods.dreaming.test_time_training:PassageOnly"
    name: str = "passage_only"


class TestTimeTrainingSettings(InnerTrialsSettings):
    """Test-time training: fine-tuning on each task by the benchmark's fixed recipe, which the model
    does not write."""

    implementation = "trainables.methods.dreaming.test_time_training:TestTimeTraining"
    name: str = "test_time_training"
