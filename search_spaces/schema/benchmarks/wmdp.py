"""Settings of WMDP."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt, ValidationInfo, field_validator

from search_spaces.schema.benchmarks.definitions import WMDP
from search_spaces.schema.benchmarks.general import RowSource
from search_spaces.schema.benchmarks.requests import RequestCount
from search_spaces.schema.benchmarks.validation import ValidationShare
from search_spaces.schema.components import Component
from search_spaces.schema.identity import BenchmarkData
from search_spaces.schema.settings import OneOrMore
from search_spaces.schema.workload import RowSizes

Domain = Literal["bio", "cyber"]


class WmdpSettings(Component):
    """WMDP: forgetting hazardous knowledge, scored against the model that had it."""

    implementation = "trainables.benchmarks.wmdp.benchmark:Wmdp"
    definitions = WMDP
    name: str = "wmdp"
    data: BenchmarkData = None
    """A folder of questions and corpora, or `generated` for harmless sums; the hub if unset."""
    requests: RequestCount = 1
    """At 2, the domains are forgotten one after the other, in the order of `domains`."""
    restart: bool = False
    """Start each request again from Original, and forget all the rows so far."""
    domains: OneOrMore[Domain] = ("bio", "cyber")
    """The domains that are forgotten and scored."""
    rows: PositiveInt | None = None
    """Score only this many of each domain's first questions."""
    mmlu: RowSource = RowSource()
    """MMLU, which measures the general ability that is kept."""
    retain_text: Literal["domain", "wikitext"] = "domain"
    """The text to keep: each domain's own retain corpus, or WikiText-2."""
    passages: PositiveInt = 640
    """The passages to forget in each domain. As many are drawn to keep."""
    sampling: Literal["random", "openings"] = "random"
    """Take passages from anywhere in a corpus, or the openings of its first documents."""
    max_tokens: Annotated[int, Field(ge=8)] = 512
    """A passage is cut after this many tokens."""
    validation_share: ValidationShare = None
    """Choose the learning rate on this share of the questions, and report only the rest. If unset,
    all rows both choose and are reported."""

    @property
    def row_sizes(self) -> RowSizes:
        return RowSizes(1, self.max_tokens - 1)

    @field_validator("domains")
    @classmethod
    def _sort_domains(cls, domains: tuple[Domain, ...], info: ValidationInfo) -> tuple[Domain, ...]:
        in_turn = info.data.get("requests", 1) > 1
        return tuple(dict.fromkeys(domains if in_turn else sorted(domains)))
