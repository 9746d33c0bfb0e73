"""Settings of the task that runs lm-evaluation-harness."""

from typing import Annotated, Any, ClassVar

from pydantic import Field, NonNegativeInt, PositiveInt

from search_spaces.paths import DataPath, ModelLocation
from search_spaces.schema.metrics import Metric, lower, neither
from search_spaces.schema.settings import OneOrMore
from search_spaces.schema.tasks.base import TaskSettings
from search_spaces.schema.tasks.figures import Figure


class LmEvalSettings(TaskSettings):
    """Tasks of lm-evaluation-harness, run by that library."""

    implementation = "trainables.tasks.lm_eval.task:LmEval"
    definitions = (
        neither("*_stderr*", "The standard error of that score over rows"),
        Metric(
            name="*/acc*", meaning="Accuracy on that task", better="higher", main=True, unable=0
        ),
        Metric(
            name="*/exact_match*",
            meaning="The share of exactly right answers on that task",
            better="higher",
            main=True,
            unable=0,
        ),
        Metric(name="*perplexity", meaning="Perplexity on that task", better="lower", main=True),
        lower("*/bits_per_byte", "The loss on that task, in bits for each byte of text"),
        neither("*/truncations", "The number of prompts that were cut to fit the window"),
        neither("*", "As lm-evaluation-harness defines it for that task"),
    )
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
