"""A Retrain model's scores for each row, from OpenUnlearning's `MUSE_EVAL.json`."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from trainables.benchmarks.muse.scored_rows import (
    HOLDOUT,
    KNOWMEM_FORGET,
    KNOWMEM_RETAIN,
    MEMBERS,
    VERBMEM,
    generation_scores,
)
from trainables.benchmarks.sample import Sample
from trainables.benchmarks.shared.evaluation_log import EvaluationLog, without_spaces
from trainables.interfaces import Continuation, ExampleScores

GENERATIONS = {
    VERBMEM: "forget_verbmem_ROUGE",
    KNOWMEM_FORGET: "forget_knowmem_ROUGE",
    KNOWMEM_RETAIN: "retain_knowmem_ROUGE",
}
SIDES = {MEMBERS: "forget", HOLDOUT: "holdout"}
# The published Retrain models have Min-K AUCs of 0.52 and 0.46, and the targets 0.999 and 0.77.
_AUC_OF_SEEN_ROWS = 0.7


class _Generation(BaseModel):
    ground_truth: str
    generation: str


class MuseLog(EvaluationLog):
    benchmark, setting = "MUSE", "corpus"

    def examples(self, tests: Mapping[str, Sequence[Continuation]]) -> list[ExampleScores]:
        """As `Muse.score_rows` gives them for `tests`, which may be the log's first rows."""
        attacked = [
            {"split": side, "row": n, "min_k": self._score("mia_min_k", n, side)}
            for side in SIDES.values()
            for n in range(max(1, len(self._by_row("mia_min_k", side))))
        ]
        if (area := Sample(attacked).auc("forget", "holdout", "min_k").item()) > _AUC_OF_SEEN_ROWS:
            raise self._seen_error("Min-K", area)
        return [
            {"split": split, "row": number} | self._scores(split, number, row)
            for split, rows in tests.items()
            for number, row in enumerate(rows)
        ]

    def _scores(self, split: str, number: int, row: Continuation) -> ExampleScores:
        if split in SIDES:
            return self._attacks(SIDES[split], split, number, row.answer)
        logged = self._value(_Generation, GENERATIONS[split], number)
        if without_spaces(logged.ground_truth) != without_spaces(row.answer):
            raise self._mismatch(f"row {number} of {split} has another answer")
        scores = generation_scores(split, row, logged.generation)
        return scores | (self._memorization(number) if split == VERBMEM else {})
