"""Reading the file in which OpenUnlearning logs a model's scores for each row.

The log is `{metric: {"value_by_index": {row: values}}}`, and an attack has one such part for the
`forget` rows and one for the `holdout` rows. It quotes the answers that it generated for. It does
not quote the attacked rows, but the ratio of two attacks is each one's zlib length.
"""

import math
import zlib
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, FiniteFloat, ValidationError

from search_spaces.errors import BadInput
from trainables.benchmarks.shared.row_scores import ATTACKS
from trainables.data.readers.json_files import read_json

Values = TypeVar("Values", bound=BaseModel)


class _Score(BaseModel):
    score: FiniteFloat


class EvaluationLog:
    """The base of a benchmark's reader. Whatever is missing or of other rows raises `BadInput`."""

    benchmark: ClassVar[str]
    """As it stands in the file's name."""
    setting: ClassVar[str]
    """The benchmark's setting that says which rows are scored."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise BadInput(
                f"{path} is not a file; name the Retrain model's {self.benchmark}_EVAL.json"
            )
        self._path, self._log = path, read_json(path)

    def _memorization(self, number: int) -> dict[str, float]:
        names = ("exact_memorization", "extraction_strength")
        return {name: self._score(name, number) for name in names}

    def _attacks(self, side: str, split: str, number: int, text: str) -> dict[str, float]:
        scores = {name: self._score(name, number, side) for name in ATTACKS}
        length = len(zlib.compress(text.strip().encode()))
        # Another zlib, or a tokenizer that closes spaces, may differ by a few bytes.
        if not math.isclose(scores["mia_zlib"] * length, scores["mia_loss"], rel_tol=0.05):
            raise self._mismatch(f"row {number} of {split} has an answer of another length")
        return scores

    def _score(self, metric: str, number: int, *side: str) -> float:
        return self._value(_Score, metric, number, *side).score

    def _by_row(self, metric: str, *side: str) -> dict[str, Any]:
        part = self._log
        for key in (metric, *side, "value_by_index"):
            part = part.get(key) if isinstance(part, dict) else None
        if not isinstance(part, dict):
            raise BadInput(
                f"{self._path} has no {metric} for each row; name a {self.benchmark}_EVAL.json "
                f"that has, not a {self.benchmark}_SUMMARY.json, or set model.retrain to score the "
                "model here"
            )
        return part

    def _value(self, schema: type[Values], metric: str, number: int, *side: str) -> Values:
        if (values := self._by_row(metric, *side).get(str(number))) is None:
            raise self._mismatch(f"its {metric} lacks row {number}")
        try:
            return schema.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, (metric, *side, number, *first["loc"])))
            raise BadInput(f"{self._path}, {place}: {first['msg']}; download it again") from None

    def _mismatch(self, difference: str) -> BadInput:
        return BadInput(
            f"{self._path} is not a log of this sweep's rows: {difference}; "
            f"name the log for this benchmark.{self.setting}, or set model.retrain"
        )

    def _seen_error(self, attack: str, area: float) -> BadInput:
        return BadInput(
            f"{self._path} is the log of a model that has seen the forget rows (the {attack} "
            f"attack's AUC is {area:.3f}); name the log of the retain model"
        )


def without_spaces(text: str) -> str:
    """Decoding changes the spaces around punctuation."""
    return "".join(text.split())
