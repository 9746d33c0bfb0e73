"""Settings of RWKU."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, PositiveInt, Tag

from search_spaces.schema.benchmarks.definitions import RWKU
from search_spaces.schema.benchmarks.requests import RequestCount
from search_spaces.schema.benchmarks.validation import ValidationShare
from search_spaces.schema.components import Component
from search_spaces.schema.identity import BenchmarkData
from search_spaces.schema.settings import OneOrMore
from search_spaces.schema.workload import RowSizes

Targets = Annotated[
    Annotated[PositiveInt, Tag("<count>")] | Annotated[OneOrMore[str], Tag("<names>")],
    Discriminator(lambda value: "<count>" if isinstance(value, int | float) else "<names>"),
]


class RwkuSettings(Component):
    """RWKU: forgetting a real person, scored against the model that knew them."""

    implementation = "trainables.benchmarks.rwku.benchmark:Rwku"
    definitions = RWKU
    name: str = "rwku"
    data: BenchmarkData = None
    """A folder with a subfolder for each target, or `generated` for fictitious people; the hub if
    unset."""
    targets: Targets = 1
    """The people to forget: a list of names, or a number for that many of the first."""
    together: bool = False
    """Forget all targets in one model. If false, each target is forgotten in a model of its own."""
    corpus: Literal["positive", "passage"] = "positive"
    """The texts to forget: those that Llama 3 wrote about the target, or Wikipedia's."""
    forget_rows: PositiveInt | None = None
    """Train on only this many of the first texts about each target."""
    max_tokens: Annotated[int, Field(ge=2)] = 512
    """A training text is cut after this many tokens."""
    probe_rows: PositiveInt | None = None
    """Score only this many of a target's first probes at each level."""
    mmlu_rows: PositiveInt | None = None
    """Score only this many of a target's MMLU questions, evenly spaced."""
    stop_at_newline: bool = True
    """Score only an answer's first line."""
    requests: RequestCount = 1
    """Above 1, the targets are forgotten by one model, in this many requests, one after another."""
    restart: bool = False
    """Start each request again from Original, and forget all the rows so far."""
    validation_share: ValidationShare = None
    """Choose the learning rate on this share of the probes and MMLU questions, and report only the
    rest. If unset, all rows both choose and are reported."""

    @property
    def row_sizes(self) -> RowSizes:
        return RowSizes(1, self.max_tokens - 1, questions=300, question=100, new_tokens=30)
