"""Reading the competitions and the training problems, from the hub or from files."""

import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, StringConstraints

from search_spaces.errors import BadInput
from search_spaces.settings import GENERATED
from trainables.benchmarks.mathematics.answers import last_boxed
from trainables.benchmarks.mathematics.generated import generated_problems
from trainables.benchmarks.mathematics.problems import Problem
from trainables.data.formats import SUFFIXES, row_files, stem_of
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


def _as_latex(given: Any) -> Any:
    """math-verify would read `1e-05` as Euler's number less 5, and `3 375` as 378."""
    if isinstance(given, WrittenNumber):  # Its value counts, and a float may not hold all of that.
        exact = Decimal(str(given))
        given = float(given) if exact == Decimal(str(float(given))) else str(given)
    if type(given) not in (str, int, float):
        return given
    if _MISSING.fullmatch(text := str(given).strip()):
        return None
    if type(given) is not str or _SCIENTIFIC.fullmatch(text):
        return f"{Decimal(text):f}".removesuffix(".0")
    return "".join(text.split()) if _SPACED_THOUSANDS.fullmatch(text) else text


def _with_its_backslashes(given: Any) -> Any:
    if isinstance(given, str) and re.search(r"[\b\f\t\r][a-z]", given):
        raise ValueError(r'it has a control character; in JSON, write \frac as "\\frac"')
    return given


Text = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"\S")]


class _Asked(BaseModel):
    problem: Text
    answer: Annotated[Text, BeforeValidator(_as_latex), BeforeValidator(_with_its_backslashes)]


class _Solved(BaseModel):
    problem: Text
    solution: Text
    answer: Annotated[Text | None, BeforeValidator(_as_latex)] = None


def competition_problems(competition: Competition, folder: str | None) -> list[Problem]:
    if folder:
        rows = read_rows(_file(Path(folder), competition.stem), _Asked)
    else:
        advice = f"Set benchmark.data to a folder that holds {competition.stem}.jsonl"
        rows = hub_rows(competition.dataset, _Asked, advice=advice)
    return [Problem.posed(row.problem, last_boxed(row.answer) or row.answer) for row in rows]


def solved_problems(data: str | None) -> list[Problem]:
    """`final` is empty where a row gives no answer and its solution boxes none."""
    if data == GENERATED:
        return generated_problems()
    if data:
        rows = read_rows(Path(data), _Solved)
    else:
        advice = "Set benchmark.training.data to a file of problems and solutions, or `generated`"
        rows = hub_rows(TRAINING_SET, _Solved, advice=advice)
    return [Problem.posed(row.problem, _final(row), row.solution) for row in rows]


def _final(row: _Solved) -> str:
    return last_boxed(row.answer or row.solution) or row.answer or ""


def _file(folder: Path, stem: str) -> Path:
    found = row_files(path for path in folder.glob("*") if stem_of(path) == stem.lower())
    if len(found) != 1:
        raise BadInput(
            f"benchmark.data: {folder} must be a folder with one file named {stem} and ending in "
            f"one of {', '.join(SUFFIXES)}, but has {len(found)}; see also benchmark.sets"
        )
    return found[0]
