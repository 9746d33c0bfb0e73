"""Settings of the task that scores the winners again, with other settings of the benchmark."""

from pydantic import Field, JsonValue

from search_spaces.schema.tasks.base import TaskSettings
from search_spaces.schema.tasks.figures import Figure


class ScoresSettings(TaskSettings):
    """Score on the cell's benchmark again, with settings that give more metrics or more rows."""

    implementation = "trainables.tasks.scores:Scores"

    benchmark: dict[str, JsonValue] = Field(default={})
    """The benchmark's settings to change, such as `{max_new_tokens: 200}`. They may change neither
    its data nor the rows that were trained on."""

    @property
    def views(self) -> tuple[Figure, ...]:
        return ()
