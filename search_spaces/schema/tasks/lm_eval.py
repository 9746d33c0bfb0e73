"""Settings of the task that runs lm-evaluation-harness."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeInt, PositiveInt

from search_spaces.paths import DataPath, ModelLocation
from search_spaces.schema.settings import OneOrMore
from search_spaces.schema.tasks.base import TaskSettings
from search_spaces.schema.tasks.figures import Figure


class LmEvalSettings(TaskSettings):
    """Tasks of lm-evaluation-harness, run by that library."""

    implementation = "trainables.tasks.lm_eval.task:LmEval"
    reads_benchmark = False
    warnings: ClassVar = {"truncations": "prompts were cut to fit the model's window"}

    tasks: OneOrMore[str]
    """Names of tasks, groups or tags."""
    data: DataPath | None = None
    """A folder of more task files."""
    limit: PositiveInt | None = None
    """Score only the first so many rows of each task."""
    num_fewshot: NonNegativeInt | None = None
    """The number of solved examples in each prompt. The default is the task's own."""
    chat: bool = False
    """Put the prompts in the sweep's chat template, with its system prompt."""
    metadata: Annotated[dict[str, Any], {"tokenizer": ModelLocation}] = Field(default={})
    """For tasks that make their own rows, such as RULER's `tokenizer` and `max_seq_lengths`."""
    batch_size: PositiveInt = 8
    """Requests that the library puts to the model at once."""

    @property
    def views(self) -> tuple[Figure, ...]:
        return ()
