"""Settings of knowledge incorporation on SQuAD."""

from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import NonNegativeInt, PositiveInt, field_validator, model_validator

from search_spaces.paths import DataPath, ModelLocation
from search_spaces.schema.benchmarks.definitions import SQUAD
from search_spaces.schema.components import Component
from search_spaces.schema.identity import BenchmarkData
from search_spaces.schema.settings import GENERATED, Settings
from search_spaces.schema.workload import RowSizes

JUDGE_KEY = "JUDGE_API_KEY"
"""The environment variable whose value is sent to `judge_url`."""


class PracticePassages(Settings):
    """The passages that a method practises on, and whose questions give it rewards."""

    data: DataPath | None = None
    """A separate file of passages. If unset, they come from the hub's training split, or from what
    is left of `benchmark.data`."""
    passages: NonNegativeInt = 100
    """How many practice passages there are."""


class SquadSettings(Component):
    """Learn a passage, then answer its questions without it."""

    implementation = "trainables.benchmarks.squad.benchmark:Squad"
    definitions = SQUAD
    name: str = "squad"
    setting: Literal["single_passage", "continued_pretraining"] = "single_passage"
    """Adapt to each passage from a fresh start, or to all of them at once."""
    data: BenchmarkData = None
    """A file of passages, or `generated` for invented ones; the hub's dev split if unset."""
    generated_facts: Literal["stated", "implied"] = "stated"
    """Whether invented passages state the answers to their questions, or only imply them. With
    `implied`, a `model.base` is taught to write right, wrong and idle dreams."""
    test_passages: PositiveInt = 200
    """How many passages are scored: the first ones after the shuffle."""
    validation_passages: PositiveInt = 50
    """How many passages choose the learning rate. They come from the same source as the practice
    passages."""
    practice: PracticePassages = PracticePassages()
    max_words: PositiveInt | None = None
    """Leave out the passages that have more words."""
    order: NonNegativeInt = 42
    """Seeds the shuffle of the passages. At 42, the first 200 from the hub are those of the SEAL
    paper."""
    max_new_tokens: PositiveInt = 64
    """The longest generated answer."""
    judge: ModelLocation | None = None
    """A model that grades the answers, in place of substring match."""
    judge_url: str | None = None
    """An OpenAI-compatible address that serves `judge`, such as http://localhost:8000/v1."""

    @property
    def row_sizes(self) -> RowSizes:
        return RowSizes(1, 256, questions=8, new_tokens=self.max_new_tokens)

    @field_validator("judge_url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if url is not None and (parts.scheme not in ("http", "https") or not parts.hostname):
            raise ValueError("give an address such as http://localhost:8000/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError(
                f"the address is stored, so it takes no password or query; set {JUDGE_KEY}"
            )
        return url

    @model_validator(mode="after")
    def _only_generated_facts_are_chosen(self) -> Self:
        if self.generated_facts != "stated" and self.data != GENERATED:
            raise ValueError("generated_facts needs `data: generated`; set that, or remove it")
        return self

    @model_validator(mode="after")
    def _the_address_serves_a_model(self) -> Self:
        if self.judge_url and not self.judge:
            raise ValueError("judge_url needs `judge`, the name of the model that it serves")
        return self
