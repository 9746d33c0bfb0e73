"""Settings of retrieval-augmented generation."""

from typing import Literal

from pydantic import PositiveInt

from search_spaces.paths import ModelLocation
from search_spaces.schema.components import Component
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class RetrievalSettings(Component):
    """Retrieval: all the rows to learn are stored, the parts most like a question are put before
    it, and nothing is trained."""

    implementation = "trainables.methods.continual.retrieval:Retrieval"
    own_context = "retrieved rows in context"
    name: str = "retrieval"
    top_k: PositiveInt = 5
    """How many parts a question gets. Those that do not fit the window are left out, worst
    first."""
    unit: Literal["sentence", "chunk"] = "sentence"
    """The parts of a text: its sentences and lines, or the benchmark's chunks."""
    encoder: ModelLocation | None = None
    """A sentence encoder, to rank the parts by cosine similarity. If unset, BM25 ranks them."""

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        return [MethodMemory(0, frozen=True)]
