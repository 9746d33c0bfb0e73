"""MMLU, zero-shot (arXiv 2009.03300)."""

from collections import Counter

import numpy as np
from pydantic import field_validator

from search_spaces.errors import BadInput, did_you_mean
from search_spaces.schema.benchmarks.general import RowSource
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.sample import Sample, Values, pooled_mean
from trainables.benchmarks.shared.general.multiple_choice import (
    Choice,
    LetteredRow,
    MultipleChoice,
    generated_sums,
)

_SUBJECTS = {
    "stem": """abstract_algebra anatomy astronomy college_biology college_chemistry
        college_computer_science college_mathematics college_physics computer_security
        conceptual_physics electrical_engineering elementary_mathematics high_school_biology
        high_school_chemistry high_school_computer_science high_school_mathematics
        high_school_physics high_school_statistics machine_learning""",
    "social_sciences": """econometrics high_school_geography high_school_government_and_politics
        high_school_macroeconomics high_school_microeconomics high_school_psychology
        human_sexuality professional_psychology public_relations security_studies sociology
        us_foreign_policy""",
    "humanities": """formal_logic high_school_european_history high_school_us_history
        high_school_world_history international_law jurisprudence logical_fallacies moral_disputes
        moral_scenarios philosophy prehistory professional_law world_religions""",
    "other": """business_ethics clinical_knowledge college_medicine global_facts human_aging
        management marketing medical_genetics miscellaneous nutrition professional_accounting
        professional_medicine virology""",
}
GROUPS = {subject: group for group, listed in _SUBJECTS.items() for subject in listed.split()}
"""Subject → its group."""
_TEST_ROWS = {"stem": 3153, "social_sciences": 3077, "humanities": 4705, "other": 3107}


class _Row(LetteredRow):
    subject: str

    @field_validator("subject")
    @classmethod
    def _is_known(cls, subject: str) -> str:
        if (name := "_".join(subject.lower().split())) not in GROUPS:
            raise ValueError(did_you_mean("subject", subject, GROUPS))
        return name


class Mmlu(MultipleChoice):
    """MMLU's questions, zero-shot, in the subject `groups` that are asked for.

    Each subject is a split of the scores, `mmlu/SUBJECT`.
    """

    title = "MMLU"
    hub_dataset, schema = ("cais/mmlu", "all"), _Row

    def __init__(
        self, source: RowSource, split: str = "test", groups: tuple[str, ...] = tuple(_SUBJECTS)
    ) -> None:
        super().__init__(source)
        self.split, self._groups = split, groups
        self.published_rows = {"test": 14042, "validation": 1531}[split]
        self.file_patterns = ("test[.-]*",) if split == "test" else ("val*.*", "dev[.-]*")

    def metrics(self, sample: Sample) -> dict[str, Values]:
        """`mmlu` weighs subjects by size, as lm-eval does; a group's `_macro` weighs them alike."""
        splits = [split for split in sample.splits if split.startswith("mmlu/")]
        metrics = {}
        if len(self._groups) == len(_SUBJECTS):
            metrics["mmlu"] = pooled_mean(sample, splits, "correct")
        for group in self._groups:
            if subjects := [split for split in splits if _group(split) == group]:
                accuracies = [sample.mean(split, "correct") for split in subjects]
                metrics[f"mmlu_{group}_macro"] = np.mean(accuracies, 0)
        return metrics

    def reductions(self) -> tuple[str, ...]:
        notes = super().reductions()
        if len(self._groups) == len(_SUBJECTS) or self.source.data == GENERATED:
            return notes
        published = sum(_TEST_ROWS[group] for group in self._groups)
        note = f"{len(self.rows)} of the {published} rows of MMLU's {' and '.join(self._groups)}"
        return () if len(self.rows) == published else (note,)

    def _generate(self) -> list[_Row]:
        return [
            _Row(subject=subject, **row._asdict())
            for subject in ("anatomy", "astronomy", "sociology", "philosophy", "marketing")
            for row in generated_sums(f"{self.split} {subject}", 4)
        ]

    def _convert(self, row: _Row) -> Choice:
        return row.to_choice(f"mmlu/{row.subject}", row.subject.replace("_", " "))

    def _limit(self, rows: list[Choice]) -> list[Choice]:
        """The first `rows` questions of the groups, where the subjects take turns."""
        rows = [row for row in rows if _group(row.split) in self._groups]
        if not rows:
            raise BadInput(
                f"{self.source.data} has no subject of MMLU's {' or '.join(self._groups)}; "
                "name a file that has, or leave MMLU out"
            )
        seen: Counter[str] = Counter()
        turns = []
        for row in rows:
            turns.append(seen[row.split])
            seen[row.split] += 1
        chosen = np.argsort(turns, kind="stable")[: self.source.rows]
        return [rows[i] for i in sorted(chosen)]


def _group(split: str) -> str:
    return GROUPS[split.removeprefix("mmlu/")]
