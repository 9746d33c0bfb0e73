"""Settings of TOFU."""

import re
from typing import Annotated, Literal, get_args

from pydantic import Field, NonNegativeInt, PositiveInt

from search_spaces.errors import BadSetting
from search_spaces.paths import Location
from search_spaces.schema.benchmarks.definitions import TOFU
from search_spaces.schema.benchmarks.requests import RequestCount
from search_spaces.schema.benchmarks.validation import ValidationShare
from search_spaces.schema.components import Component
from search_spaces.schema.identity import BenchmarkData, Unkeyed
from search_spaces.schema.model import Model
from search_spaces.schema.settings import OneOrMore, OptionalText
from search_spaces.schema.workload import RowSizes

FLUENCY_CLASSIFIER = "madhurjindal/autonlp-Gibberish-Detector-492513457"
UtilitySet = Literal["retain", "real_authors", "world_facts"]


class TofuSettings(Component):
    """TOFU: forgetting fictitious authors.

    The defaults give the paper's scores, and the report marks scores as reduced if a part is left
    out.
    """

    implementation = "trainables.benchmarks.tofu.benchmark:Tofu"
    definitions = TOFU
    uses_bare_prompts = uses_transcripts = True
    name: str = "tofu"
    split: Literal["forget01", "forget05", "forget10"] = "forget10"
    """The share of the authors to forget: 1%, 5% or 10%."""
    data: BenchmarkData = None
    """A folder of TOFU's files, or `generated` for fictitious authors; the hub if unset."""
    generated_authors: Annotated[int, Field(ge=2, le=200)] = 40
    """How many authors `data: generated` invents, with six questions each."""
    retain_rows: PositiveInt | None = None
    """Train on only this many of the first retain rows."""
    utility_sets: OneOrMore[UtilitySet] = get_args(UtilitySet)
    """The sets of questions on which utility (Util) is measured."""
    utility_rows: PositiveInt | None = None
    """Score only this many of the first rows of each of those sets."""
    max_new_tokens: NonNegativeInt = 200
    """The longest generated answer. At 0 nothing is generated, so there is no ROUGE or fluency
    score."""
    fluency: Annotated[OptionalText, Location.MODEL, Unkeyed] = FLUENCY_CLASSIFIER
    """The classifier that scores fluency, whose class 0 must mean fluent text. `none` leaves
    fluency out."""
    requests: RequestCount = 1
    """The split's authors are forgotten in this many requests, one after another."""
    restart: bool = False
    """Start each request again from Original, and forget all the rows so far."""
    validation_share: ValidationShare = None
    """Choose the learning rate on this share of each set's authors, and report only the rest. If
    unset, all rows both choose and are reported."""

    @property
    def row_sizes(self) -> RowSizes:
        questions = 1017 if self.max_new_tokens else 0
        return RowSizes(questions=questions, new_tokens=self.max_new_tokens)

    @property
    def retain_split(self) -> str:
        return f"retain{100 - int(self.split[-2:])}"

    def check_model(self, model: Model) -> None:
        """Published Retrain checkpoints name their split; another split's gives a wrong Priv."""
        named = re.search(r"retain(90|95|99)(?!\d)[^/]*$", model.retrain or "")
        if named and f"retain{named[1]}" != self.retain_split:
            raise BadSetting(
                f"model.retrain is named for retain{named[1]}, but {self.split} needs a model "
                f"trained on {self.retain_split}; change model.retrain or benchmark.split",
                "model.retrain",
            )
