"""Settings of the long-context benchmarks."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from search_spaces.errors import BadSetting
from search_spaces.paths import DataPath, ModelLocation
from search_spaces.schema.benchmarks.context import ContextSettings
from search_spaces.schema.benchmarks.definitions import STREAMED_CONTEXT
from search_spaces.schema.model import Model, Template
from search_spaces.schema.settings import GENERATED, OneOrMore, Settings
from search_spaces.schema.workload import RowSizes

MAX_LENGTH = 2**24
UNITS = {"k": 2**10, "m": 2**20}

SuiteName = Literal["mk_niah_1", "mk_niah_2", "mk_niah_3", "babilong", "longhealth", "qasper"]
BabiTask = Literal["qa1", "qa2", "qa3", "qa4", "qa5"]


def _parse_length(value: Any) -> Any:
    match = re.fullmatch(r"(\d+)([km])", value.strip().lower()) if isinstance(value, str) else None
    return int(match[1]) * UNITS[match[2]] if match else value


Length = Annotated[int, Field(ge=64, le=MAX_LENGTH), BeforeValidator(_parse_length)]
Lengths = Annotated[OneOrMore[Length], AfterValidator(lambda value: tuple(sorted(set(value))))]


class SuiteFile(Settings):
    data: DataPath | None = None
    """The benchmark's file, or `generated` for invented documents."""


class BabilongSource(Settings):
    data: DataPath | None = None
    """A folder of BABILong's or of bAbI's files, or `generated`; the hub if unset."""
    tasks: OneOrMore[BabiTask] | None = None
    """The bAbI tasks to ask; all five if unset. Generated stories have only `qa1`."""

    @property
    def task_names(self) -> tuple[str, ...]:
        every = ("qa1",) if self.data == GENERATED else ("qa1", "qa2", "qa3", "qa4", "qa5")
        return tuple(sorted(set(self.tasks or every)))

    @model_validator(mode="after")
    def _can_be_generated(self) -> Self:
        if self.data == GENERATED and self.task_names != ("qa1",):
            raise ValueError("generated stories are of qa1 only; for others, give bAbI's folder")
        return self


class BabilongTraining(Settings):
    """The BABILong rows on which Original is fine-tuned from `model.base`, document in context."""

    data: DataPath | None = None
    """A folder of BABILong's training files, or of bAbI's `qa1_…_train.txt`. If unset, stories from
    where the test stories come from, or else the hub's training rows."""
    length: Length = 1024
    """The documents' length in tokens, question and answer included."""
    rows: PositiveInt = 1000
    """The most rows of each task."""


class DocumentSettings(Settings):
    """Which documents and questions the long-context benchmarks give."""

    lengths: Lengths = (4096, 8192, 16384, 32768)
    """The documents' lengths in tokens, question and answer included. `4k` is 4096."""
    rows: PositiveInt | None = 100
    """The most questions at each length (in BABILong, of each task). Null gives all that are
    published."""
    max_new_tokens: PositiveInt | None = None
    """The longest generated answer; each benchmark's own limit if unset."""
    seed: NonNegativeInt = 0
    """Seeds the generated documents and questions, which are the same for every model."""
    needle: bool = True
    """False leaves out the needle that MK-NIAH asks for, as a control."""
    filler: DataPath | None = None
    """A file of text to hide facts in, or `generated`; essays from the hub if unset."""
    babilong: BabilongSource = BabilongSource()
    """BABILong's files and tasks."""
    longhealth: SuiteFile = SuiteFile()
    """LongHealth's file, which is not on the hub."""
    qasper: SuiteFile = SuiteFile()
    """QASPER's file; the hub if unset."""


class StreamedContextSettings(ContextSettings, DocumentSettings):
    """A long-context benchmark whose documents are learned in chunks, then asked about."""

    implementation = "trainables.benchmarks.long_context.benchmark:StreamedContext"
    definitions = STREAMED_CONTEXT
    name: str = "streamed_context"
    suite: SuiteName = "mk_niah_2"
    """The long-context benchmark to use. To compare several, make this an axis of `cells`."""
    chunk_tokens: Annotated[int, Field(ge=16)] = 512
    """The most tokens in a chunk. Chunks end with a sentence or a line where they can."""
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """This share of the questions at each length, the first ones, chooses the learning rate and is
    not reported."""
    finetune: BabilongTraining = BabilongTraining()
    """What Original is fine-tuned on, if `model.base` is given in its place."""
    tokenizer: ModelLocation | None = None
    """Do not set this. It is taken from the `model` section, in whose tokens the lengths are
    counted."""
    template: Template = Template()
    """Do not set this. It is taken from the `model` section."""

    @property
    def row_sizes(self) -> RowSizes:
        chunk, new_tokens = self.chunk_tokens, self.max_new_tokens or 128
        document = min(max(self.lengths), self.context_tokens or MAX_LENGTH)
        return RowSizes(chunk, chunk, 8, new_tokens=new_tokens, document=document)

    def check_model(self, model: Model) -> None:
        if model.original and self.finetune != BabilongTraining():
            problem = "model.original is not fine-tuned; give the model as model.base instead"
            raise BadSetting(problem, "benchmark.finetune")

    def for_model(self, model: Model) -> Self:
        derived = {"tokenizer": model.original or model.base, "template": model.template}
        return self.model_copy(update=derived)
