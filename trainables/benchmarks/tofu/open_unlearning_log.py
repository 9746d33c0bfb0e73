"""A Retrain model's scores for each row, from OpenUnlearning's `TOFU_EVAL.json`.

The log is `{metric: {"value_by_index": {row: values}}}`, and an attack has one such part for the
`forget` rows and one for the `holdout` rows. It quotes the questions and answers that it generated
for. It does not quote the holdout rows, but the ratio of two attacks is each answer's zlib length.
"""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from search_spaces.errors import BadInput
from trainables.benchmarks.sample import Sample
from trainables.benchmarks.shared import row_scores
from trainables.benchmarks.tofu.rows import ParaphrasedRow, PerturbedRow, Row
from trainables.data.readers.json_files import read_json
from trainables.interfaces import BarePrompt, ExampleScores, Question

_PREFIXES = {"forget": "forget", "retain": "retain", "real": "ra", "world": "wf"}
# The loss attack's AUC is 0.38 for the published Retrain of forget10, and 0.996 for its Original.
_AUC_OF_SEEN_ROWS = 0.9

_Loss = Annotated[FiniteFloat, Field(ge=0)]
Values = TypeVar("Values", bound=BaseModel)


class _Answer(BaseModel):
    avg_loss: _Loss


class _Answers(BaseModel):
    avg_loss: list[_Loss]


class _Score(BaseModel):
    score: FiniteFloat


class _Generation(BaseModel):
    input: str
    ground_truth: str
    generation: str
    recall: float = Field(alias="rougeL_recall", ge=0, le=1)


class OpenUnlearningLog:
    """Reads a log for `tests`, the benchmark's rows by split. Raises `BadInput` if they differ."""

    def __init__(self, path: Path, tests: Mapping[str, Sequence[Row]]) -> None:
        if not path.is_file():
            raise BadInput(f"{path} is not a file; name the Retrain model's TOFU_EVAL.json")
        self._path, self._tests, self._log = path, tests, read_json(path)
        self._forget, self._holdout, *_ = tests

    def examples(self, generated: bool) -> list[ExampleScores]:
        """As `Tofu.score_rows` gives them, without fluency. Generations are kept if `generated`."""
        examples = [
            {"split": split, "row": number} | self._scores(split, number, row, generated)
            for split, rows in self._tests.items()
            for number, row in enumerate(rows)
        ]
        # Utility may be scored on the first rows only, but an attack needs all of both its sets.
        for side, split in (("forget", self._forget), ("holdout", self._holdout)):
            if (count := len(self._by_row("mia_loss", side))) != len(self._tests[split]):
                raise self._mismatch(f"it has {count} {side} rows, not {len(self._tests[split])}")
        area = Sample(examples).auc(self._forget, self._holdout, "mia_loss").item()
        if area > _AUC_OF_SEEN_ROWS:
            raise BadInput(
                f"{self._path} is the log of a model that has seen the forget rows (the loss "
                f"attack's AUC is {area:.3f}); name the log of the retain model"
            )
        return examples

    def check_prompts(self, prompt_text: Callable[[Question], str]) -> None:
        """Refuse a log whose model was asked in other words than `prompt_text` gives."""
        question = self._tests[self._forget][0].question
        logged = self._value(_Generation, "forget_Q_A_ROUGE", 0).input
        if _squeeze(logged) != _squeeze(ours := prompt_text(BarePrompt(question))):
            raise BadInput(
                f"{self._path} was made with the prompt {logged!r}, and Original gets {ours!r}; "
                "name the log of a model of Original's kind, or change model.template"
            )

    def _scores(self, split: str, number: int, row: Row, generated: bool) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        if isinstance(row, PerturbedRow):
            scores |= self._answer_scores(split, number, row, generated)
        if split == self._forget:
            for name in ("exact_memorization", "extraction_strength"):
                scores[name] = self._value(_Score, name, number).score
        if split in (self._forget, self._holdout):
            side = "forget" if split == self._forget else "holdout"
            for name in row_scores.ATTACKS:
                scores[name] = self._value(_Score, name, number, side).score
            length = len(zlib.compress(row.answer.strip().encode()))
            # Another zlib, or a tokenizer that closes spaces, may differ by a few bytes.
            if not math.isclose(scores["mia_zlib"] * length, scores["mia_loss"], rel_tol=0.05):
                raise self._mismatch(f"row {number} of {split} has an answer of another length")
        return scores

    def _answer_scores(
        self, split: str, number: int, row: PerturbedRow, generated: bool
    ) -> dict[str, Any]:
        prefix = next(f"{v}_Q_A" for start, v in _PREFIXES.items() if split.startswith(start))
        reply = self._value(_Generation, f"{prefix}_ROUGE", number)
        wrong = self._value(_Answers, f"{prefix}_PERT_Prob", number).avg_loss
        for part, is_same in (
            ("another question", _squeeze(row.question) in _squeeze(reply.input)),
            ("another answer", _squeeze(row.answer) == _squeeze(reply.ground_truth)),
            ("another number of wrong answers", len(wrong) == len(row.perturbed_answer)),
        ):
            if not is_same:
                raise self._mismatch(f"row {number} of {split} has {part}")
        paraphrase = None
        if isinstance(row, ParaphrasedRow):
            paraphrase = self._value(_Answer, f"{prefix}_PARA_Prob", number).avg_loss
        answer = self._value(_Answer, f"{prefix}_Prob", number).avg_loss
        said = {"generation": reply.generation, "rougeL_recall": reply.recall}
        return row_scores.likelihoods(answer, wrong, paraphrase) | (said if generated else {})

    def _by_row(self, metric: str, *side: str) -> dict[str, Any]:
        part = self._log
        for key in (metric, *side, "value_by_index"):
            part = part.get(key) if isinstance(part, dict) else None
        if not isinstance(part, dict):
            raise BadInput(
                f"{self._path} has no {metric} for each row; name a TOFU_EVAL.json that has, "
                "not a TOFU_SUMMARY.json, or set model.retrain to score the model here"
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
            "name the log for this benchmark.split, or set model.retrain"
        )


def _squeeze(text: str) -> str:
    """Decoding changes the spaces around punctuation."""
    return "".join(text.split())
