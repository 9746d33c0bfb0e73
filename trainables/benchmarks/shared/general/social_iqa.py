"""SocialIQA's validation set (arXiv 1904.09728)."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from search_spaces.errors import BadInput
from trainables.benchmarks.sample import Sample, Values
from trainables.benchmarks.shared.general.multiple_choice import (
    Choice,
    MultipleChoice,
    generated_sums,
)
from trainables.data.rows import RowModel, Text, read_rows, validate_rows


class _Label(BaseModel):
    label: Annotated[int, Field(ge=1, le=3)]


class _Row(RowModel):
    context: Text
    question: Text
    answera: Text
    answerb: Text
    answerc: Text


class _LabelledRow(_Row, _Label):
    pass


class SocialIqa(MultipleChoice):
    title = "SocialIQA"
    split, published_rows = "validation", 1954
    hub_dataset, schema = ("lighteval/siqa", None), _LabelledRow
    file_patterns = ("dev.*", "validation[.-]*")

    def metrics(self, sample: Sample) -> dict[str, Values]:
        return {"social_iqa": sample.mean("social_iqa", "correct")}

    def _generate(self) -> list[_LabelledRow]:
        context = "A child asks."
        return [
            _LabelledRow(context=context, question=q, answera=a, answerb=b, answerc=c, label=i + 1)
            for q, (a, b, c), i in generated_sums(self.title, 12, options=3)
        ]

    def _convert(self, row: _LabelledRow) -> Choice:
        options = (row.answera, row.answerb, row.answerc)
        return Choice("social_iqa", f"Q: {row.context} {row.question}\nA:", options, row.label - 1)

    def _read(self, file: Path) -> list[_LabelledRow]:
        """The authors' release has the labels in a file of their own, the hub in the rows."""
        beside = file.with_name(f"{file.stem}-labels.lst")
        if not beside.is_file():
            return super()._read(file)
        lines = enumerate(beside.read_text("utf-8-sig", "replace").splitlines(), 1)
        located = [(f"line {number}", {"label": line}) for number, line in lines if line.strip()]
        rows, labels = read_rows(file, _Row), validate_rows(located, _Label, str(beside))
        if len(rows) != len(labels):
            raise BadInput(
                f"{file} has {len(rows)} rows, but {beside.name} has {len(labels)} labels; "
                "give one label for each row"
            )
        return [_LabelledRow(**dict(r), label=n.label) for r, n in zip(rows, labels, strict=True)]
