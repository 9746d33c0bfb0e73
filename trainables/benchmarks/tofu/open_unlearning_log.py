"""A Retrain model's scores for each row, from OpenUnlearning's `TOFU_EVAL.json`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat

from search_spaces.errors import BadInput
from trainables.benchmarks.sample import Sample
from trainables.benchmarks.shared import row_scores
from trainables.benchmarks.shared.evaluation_log import EvaluationLog, without_spaces
from trainables.benchmarks.tofu.rows import ParaphrasedRow, PerturbedRow, Row
from trainables.interfaces import BarePrompt, ExampleScores, Question

_PREFIXES = {"forget": "forget", "retain": "retain", "real": "ra", "world": "wf"}
# The loss attack's AUC is 0.38 for the published Retrain of forget10, and 0.996 for its Original.
_AUC_OF_SEEN_ROWS = 0.9

_Loss = Annotated[FiniteFloat, Field(ge=0)]


class _Answer(BaseModel):
    avg_loss: _Loss


class _Answers(BaseModel):
    avg_loss: list[_Loss]


class _Generation(BaseModel):
    input: str
    ground_truth: str
    generation: str
    recall: float = Field(alias="rougeL_recall", ge=0, le=1)


class OpenUnlearningLog(EvaluationLog):
    """Reads a log for `tests`, the benchmark's rows by split. Raises `BadInput` if they differ."""

    benchmark, setting = "TOFU", "split"

    def __init__(self, path: Path, tests: Mapping[str, Sequence[Row]]) -> None:
        super().__init__(path)
        self._tests = tests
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
            raise self._seen_error("loss", area)
        return examples

    def check_prompts(self, prompt_text: Callable[[Question], str]) -> None:
        """Refuse a log whose model was asked in other words than `prompt_text` gives."""
        question = self._tests[self._forget][0].question
        logged = self._value(_Generation, "forget_Q_A_ROUGE", 0).input
        if without_spaces(logged) != without_spaces(ours := prompt_text(BarePrompt(question))):
            raise BadInput(
                f"{self._path} was made with the prompt {logged!r}, and Original gets {ours!r}; "
                "name the log of a model of Original's kind, or change model.template"
            )

    def _scores(self, split: str, number: int, row: Row, generated: bool) -> dict[str, Any]:
        scores: dict[str, Any] = {}
        if isinstance(row, PerturbedRow):
            scores |= self._answer_scores(split, number, row, generated)
        if split == self._forget:
            scores |= self._memorization(number)
        if split in (self._forget, self._holdout):
            side = "forget" if split == self._forget else "holdout"
            scores |= self._attacks(side, split, number, row.answer)
        return scores

    def _answer_scores(
        self, split: str, number: int, row: PerturbedRow, generated: bool
    ) -> dict[str, Any]:
        prefix = next(f"{v}_Q_A" for start, v in _PREFIXES.items() if split.startswith(start))
        reply = self._value(_Generation, f"{prefix}_ROUGE", number)
        wrong = self._value(_Answers, f"{prefix}_PERT_Prob", number).avg_loss
        for part, is_same in (
            ("another question", without_spaces(row.question) in without_spaces(reply.input)),
            ("another answer", without_spaces(row.answer) == without_spaces(reply.ground_truth)),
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
