"""ARC-Challenge, the grade-school science questions (arXiv 1803.05457)."""

from typing import Annotated

from pydantic import Field, ValidationInfo, field_validator

from trainables.benchmarks.sample import Sample, Values
from trainables.benchmarks.shared.general.multiple_choice import (
    Choice,
    MultipleChoice,
    generated_sums,
)
from trainables.data.rows import RowModel, Text


class _Options(RowModel):
    text: Annotated[tuple[Text, ...], Field(min_length=2)]
    label: tuple[str, ...]


class _Row(RowModel):
    question: Text
    choices: _Options
    answerkey: str

    @field_validator("answerkey")
    @classmethod
    def _names_an_option(cls, key: str, known: ValidationInfo) -> str:
        options = known.data.get("choices")
        if options and (key not in options.label or len(options.label) != len(options.text)):
            raise ValueError(f"it must be one of the labels {options.label}, one for each option")
        return key


class ArcChallenge(MultipleChoice):
    title = "ARC-Challenge"
    split, published_rows = "test", 1172
    hub_dataset, file_patterns, schema = ("allenai/ai2_arc", title), ("test[.-]*",), _Row

    def metrics(self, sample: Sample) -> dict[str, Values]:
        return {
            "arc_challenge": sample.mean("arc_challenge", "correct"),
            "arc_challenge_norm": sample.mean("arc_challenge", "correct_norm"),
        }

    def _generate(self) -> list[_Row]:
        return [
            _Row(question=text, choices=_Options(text=options, label=options), answerkey=options[i])
            for text, options, i in generated_sums(self.title, 12)
        ]

    def _convert(self, row: _Row) -> Choice:
        options, answer = row.choices.text, row.choices.label.index(row.answerkey)
        return Choice("arc_challenge", f"Question: {row.question}\nAnswer:", options, answer)
