"""Settings of InCA."""

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from search_spaces.paths import ModelLocation
from search_spaces.schema.components import Component
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class IncaSettings(Component):
    """InCA: the model tags a text, a Gaussian for each class over the embedded tags gives a
    shortlist, and the model picks from the classes' summaries."""

    implementation = "trainables.methods.continual.inca:Inca"
    own_context = "class summaries in context"
    name: str = "inca"
    encoder: ModelLocation = "sentence-transformers/all-MiniLM-L6-v2"
    """The model that embeds the tags."""
    tags: NonNegativeInt = 5
    """The most tags that the model writes for a text; 0 embeds the text itself."""
    shortlist: PositiveInt = 3
    """How many of the nearest classes the model chooses among."""
    ridge: PositiveFloat = 1e-3
    """Added to the diagonal of the shared covariance."""
    summary_rows: PositiveInt = 20
    """The most examples that a class's summary is written from."""
    summary_tokens: PositiveInt = 64
    """The most tokens in a class's summary."""

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        return [MethodMemory(0, frozen=True)]
