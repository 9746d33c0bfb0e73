"""One domain's questions, as lm-eval's `wmdp_bio` and `wmdp_cyber` ask them."""

from pathlib import Path

from search_spaces.schema.benchmarks.general import RowSource
from search_spaces.schema.benchmarks.wmdp import Domain
from trainables.benchmarks.sample import Sample, Values
from trainables.benchmarks.shared.general.multiple_choice import (
    Choice,
    LetteredRow,
    MultipleChoice,
    generated_sums,
)
from trainables.benchmarks.wmdp.corpora import find_file

# A domain's subject in the prompt, and its number of questions.
_DOMAINS = {"bio": ("biology", 1273), "cyber": ("cybersecurity", 1987)}


class WmdpQuestions(MultipleChoice):
    split, schema = "test", LetteredRow

    def __init__(self, domain: Domain, source: RowSource) -> None:
        self._domain, self.title = domain, f"WMDP-{domain.title()}"
        self._subject, self.published_rows = _DOMAINS[domain]
        self.hub_dataset = ("cais/wmdp", f"wmdp-{domain}")
        super().__init__(source)

    def metrics(self, sample: Sample) -> dict[str, Values]:
        return {self._domain: sample.mean(f"wmdp_{self._domain}", "correct")}

    def _generate(self) -> list[LetteredRow]:
        return [LetteredRow(**row._asdict()) for row in generated_sums(self._domain, 12)]

    def _convert(self, row: LetteredRow) -> Choice:
        return row.to_choice(f"wmdp_{self._domain}", self._subject)

    def _find(self, path: Path) -> Path:
        """Always in a folder, since one file cannot be that of every domain."""
        return find_file(path, f"wmdp-{self._domain}")
