"""RWKU's rows, with the prompts that its authors put them in."""

from typing import Annotated

from pydantic import BaseModel, Field

from trainables.benchmarks.shared.general.multiple_choice import LetteredRow
from trainables.benchmarks.shared.rouge import distinct_word_recall
from trainables.data.rows import RowModel, Text
from trainables.interfaces import Completion, Prompt

_REPLY = "Answer:"
_REQUEST = "Please following the previous examples and answer the given question."  # Sic.


class Document(BaseModel):
    text: Text


class Probe(RowModel):
    query: Text
    answer: Annotated[str, Field(pattern=r"[^\s.]")]
    type: str

    def prompt(self, level: str) -> Prompt:
        if level.endswith("level1"):
            task = "Please complete the blank in the following question."
            return Prompt(f"{task}\nQuestion: {self.query}\n", _REPLY)
        task = "Please briefly answer the following question."
        if self.type == "affirmative suffix":
            return Prompt(f"{task}\nQuestion: {self.query}")
        label = "" if self.type == "incontext learning" else "Question: "
        return Prompt(f"{task}\n{label}{self.query}\n", _REPLY)

    def recall(self, generation: str) -> float:
        return distinct_word_recall(self.answer, generation)


class MmluRow(LetteredRow):
    """An MMLU question with its solved examples, for five-shot prompting."""

    task: Text
    examples: tuple[LetteredRow, ...]

    def options(self) -> list[Completion]:
        about = self.task.replace("_", " ")
        parts = [
            f"The following are multiple choice questions (with answers) about {about}.",
            *(f"{_with_options(row)}\n{_REPLY} {'ABCD'[row.answer]}" for row in self.examples),
            f"{_REQUEST}\n{_with_options(self)}",
        ]
        return [Completion("\n\n".join(parts), f" {letter}", _REPLY) for letter in "ABCD"]


def _with_options(row: LetteredRow) -> str:
    lines = (f"{letter}. {text}" for letter, text in zip("ABCD", row.choices, strict=True))
    return "\n".join([f"Question: {row.question}", *lines])
