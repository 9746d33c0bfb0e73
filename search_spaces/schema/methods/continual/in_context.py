"""Settings of in-context learning."""

from pydantic import PositiveInt

from search_spaces.schema.components import Component
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class InContextSettings(Component):
    """In-context learning: the rows to learn are put before each question, and nothing is trained.

    The oldest are dropped if they do not fit.
    """

    implementation = "trainables.methods.continual.in_context:InContext"
    own_context = "open book"
    name: str = "in_context"
    max_tokens: PositiveInt | None = None
    """The most tokens of context; the model's window less `reserve` if unset."""
    reserve: PositiveInt | None = None
    """Tokens kept for a question and its answer; a quarter of the window, up to 1024, if unset."""

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        return [MethodMemory(0, frozen=True, reads_document=True)]
