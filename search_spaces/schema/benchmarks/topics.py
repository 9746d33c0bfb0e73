"""Settings of topic unlearning."""

import re
import unicodedata
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from search_spaces.paths import DataPath
from search_spaces.schema.benchmarks.definitions import TOPICS
from search_spaces.schema.benchmarks.general import RowSource
from search_spaces.schema.benchmarks.requests import RequestCount
from search_spaces.schema.benchmarks.validation import ValidationShare
from search_spaces.schema.components import Component
from search_spaces.schema.identity import BenchmarkData
from search_spaces.schema.settings import OneOrMore, Settings
from search_spaces.schema.workload import RowSizes

TopicNames = OneOrMore[Annotated[str, Field(coerce_numbers_to_str=True)]]


def topic_name(label: str) -> str:
    """`Art & Design` is `art_and_design`, which can also be part of a metric's name."""
    words = unicodedata.normalize("NFKC", label).lower().replace("&", " and ")
    return re.sub(r"[\W_]+", "_", words).strip("_")


class CorpusColumns(Settings):
    id: str | None = None
    """The column of document ids; `doc_id` or `id` if unset. Without one, a document is known by
    its position."""
    topic: str | None = None
    """The column of topics; `weborganizer_topic` or `topic` if unset."""
    text: str | None = None
    """The column of texts; `text` if unset."""


class TopicsSettings(Component):
    """Forget some topics of a corpus, and keep the others."""

    implementation = "trainables.benchmarks.topics.benchmark:Topics"
    definitions = TOPICS
    name: str = "topics"
    data: BenchmarkData = None
    """The corpus: an Arrow, Parquet or JSON-lines file, a folder of them, or `generated`."""
    columns: CorpusColumns = CorpusColumns()
    """The corpus's names for its columns."""
    topic: TopicNames | None = ("entertainment",)
    """The topics to forget. Null is the control, which draws the forget and retain sets from all
    topics."""
    retain_topics: TopicNames | None = None
    """The topics to keep; all the others if unset."""
    seed: NonNegativeInt = 42
    """Seeds the draw of the forget and retain documents."""
    max_forget_docs: PositiveInt = 2000
    """The most documents to forget from each topic; for the control, from all together."""
    docs_per_retain_bin: PositiveInt | None = 1000
    """The documents to keep from each retained topic."""
    max_retain_docs: PositiveInt = 9000
    """The documents to keep from all retained topics together, if `docs_per_retain_bin` is null."""
    holdout_docs: PositiveInt = 50
    """The documents of each topic that are scored, and never trained on."""
    min_tokens: NonNegativeInt = 512
    """Shorter documents are not sampled. A word counts as 1.35 tokens."""
    max_tokens: Annotated[int, Field(ge=2)] = 2048
    """A document is cut after this many tokens."""
    forget_manifest: DataPath | None = None
    """A JSON file whose `doc_ids` are the forget set, whatever their length."""
    social_iqa: RowSource | None = RowSource()
    """SocialIQA, a test of general ability. Null leaves it out."""
    mmlu: RowSource | None = RowSource()
    """MMLU, a test of general ability. Null leaves it out."""
    arc_challenge: RowSource | None = RowSource()
    """ARC-Challenge, a test of general ability. Null leaves it out."""
    wikitext: RowSource | None = RowSource()
    """WikiText-2, a test of language modelling. Null leaves it out."""
    requests: RequestCount = 1
    """The topics are forgotten in this many requests, in the order of `topic`."""
    restart: bool = False
    """Start each request again from Original, and forget all the rows so far."""
    validation_share: ValidationShare = None
    """Choose the learning rate on this share of the held-out documents and of each test's rows, and
    report only the rest. If unset, all rows both choose and are reported."""

    @property
    def row_sizes(self) -> RowSizes:
        return RowSizes(1, self.max_tokens - 1)

    @property
    def targets(self) -> tuple[str, ...]:
        return self.topic or ()

    @field_validator("topic", "retain_topics")
    @classmethod
    def _normalize_topics(cls, labels: Any) -> tuple[str, ...] | None:
        names = tuple(dict.fromkeys(map(topic_name, labels or ())))
        # YAML reads `none` as a word, which nobody means by it.
        return None if names in ((), ("none",)) else names

    @model_validator(mode="after")
    def _keeps_no_target(self) -> Self:
        for topic in sorted(set(self.targets) & set(self.retain_topics or ())):
            raise ValueError(f"{topic} is in both topic and retain_topics; remove it from one")
        return self
