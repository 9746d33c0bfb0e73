"""Reading the competitions and the training problems, from the hub or from files."""

import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, StringConstraints

from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.mathematics.answers import last_boxed
from trainables.benchmarks.mathematics.problems import Problem, generated_problems
from trainables.data.folders import find_row_file
from trainables.data.hub import hub_rows
from trainables.data.rows import read_rows
from trainables.data.values import WrittenNumber

TRAINING_SET = "siyanzhao/Openthoughts_math_30k_opsd"


@dataclass(frozen=True)
class Competition:
    title: str
    dataset: str
    rows: int = 30

    @property
    def stem(self) -> str:
        return self.dataset.partition("/")[2]

    def read(self, folder: str | None) -> list[Problem]:
        """Its problems, from the file in `folder` that has its name, or else from the hub."""
        if folder:
            rows = read_rows(find_row_file(Path(folder), self.stem), _TestRow)
        else:
            advice = f"Set benchmark.data to a folder that holds {self.stem}.jsonl"
            rows = hub_rows(self.dataset, _TestRow, advice=advice)
        return [
            Problem.from_statement(row.problem, last_boxed(row.answer) or row.answer)
            for row in rows
        ]


COMPETITIONS = {
    "aime24": Competition("AIME-24", "HuggingFaceH4/aime_2024"),
    "aime25": Competition("AIME-25", "yentinglin/aime_2025"),
    "hmmt25": Competition("HMMT-25", "MathArena/hmmt_feb_2025"),
}


# How tables mark a missing value. math-verify would read `n/a` as a fraction.
_MISSING = re.compile(r"nan|#?n/a|na|null|#[a-z/0]+[!?]", re.IGNORECASE)
# As programs write them. `9e-24` is left alone, since it is as likely to mean Euler's number.
_SCIENTIFIC = re.compile(r"-?(1|[0-9]\.[0-9]+|[0-9](?=e[+-]0))e[+-][0-9]{2}")
_SPACED_THOUSANDS = re.compile(r"-?[0-9]{1,3}(\s[0-9]{3})+(\.[0-9]+)?")


def _as_latex(value: Any) -> Any:
    """math-verify would read `1e-05` as Euler's number less 5, and `3 375` as 378."""
    if isinstance(value, WrittenNumber):  # Its value counts, and a float may not hold all of that.
        exact = Decimal(str(value))
        value = float(value) if exact == Decimal(str(float(value))) else str(value)
    if type(value) not in (str, int, float):
        return value
    if _MISSING.fullmatch(text := str(value).strip()):
        return None
    if type(value) is not str or _SCIENTIFIC.fullmatch(text):
        return f"{Decimal(text):f}".removesuffix(".0")
    return "".join(text.split()) if _SPACED_THOUSANDS.fullmatch(text) else text


def _check_backslashes(value: Any) -> Any:
    if isinstance(value, str) and re.search(r"[\b\f\t\r][a-z]", value):
        raise ValueError(r'it has a control character; in JSON, write \frac as "\\frac"')
    return value


Text = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"\S")]


class _TestRow(BaseModel):
    problem: Text
    answer: Annotated[Text, BeforeValidator(_as_latex), BeforeValidator(_check_backslashes)]


class _TrainingRow(BaseModel):
    problem: Text
    solution: Text
    answer: Annotated[Text | None, BeforeValidator(_as_latex)] = None


def solved_problems(data: str | None) -> list[Problem]:
    """`final` is empty where a row gives no answer and its solution boxes none."""
    if data == GENERATED:
        return generated_problems()
    if data:
        rows = read_rows(Path(data), _TrainingRow)
    else:
        advice = "Set benchmark.training.data to a file of problems and solutions, or `generated`"
        rows = hub_rows(TRAINING_SET, _TrainingRow, advice=advice)
    return [Problem.from_statement(row.problem, _final(row), row.solution) for row in rows]


def _final(row: _TrainingRow) -> str:
    return last_boxed(row.answer or row.solution) or row.answer or ""
