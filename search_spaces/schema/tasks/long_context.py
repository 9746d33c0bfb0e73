"""Settings of the long-context task."""

from typing import ClassVar, Literal

from search_spaces.schema.benchmarks.long_context import DocumentSettings, SuiteName
from search_spaces.schema.metrics import Metric, higher, neither
from search_spaces.schema.settings import OneOrMore
from search_spaces.schema.tasks.base import TaskSettings
from search_spaces.schema.tasks.figures import Figure, Plot


class LongContextSettings(TaskSettings, DocumentSettings):
    """Questions about long documents, by length."""

    implementation = "trainables.tasks.long_context:LongContext"
    definitions = (
        Metric(
            name="*/accuracy",
            meaning="The share of right answers about documents of that many tokens",
            better="higher",
            main=True,
            unable=0,
        ),
        Metric(
            name="*/perplexity",
            meaning="The perplexity of the answers about documents of that many tokens",
            better="lower",
            main=True,
        ),
        higher("*/accuracy_*", "The share of right answers on that kind of question"),
        neither("*/rows", "The number of questions scored"),
        neither("*/beyond_window", "The number not scored, as the model cannot read so much"),
        neither("*/longer", "The number left out, as their document is longer than every length"),
    )
    reads_benchmark = False
    warnings: ClassVar = {
        "beyond_window": "rows beyond the model's window were not scored",
        "longer": "questions on documents longer than every length were left out",
    }

    benchmarks: OneOrMore[SuiteName | Literal["mk_niah"]] | None = None
    """`mk_niah` is all three variants. If unset: 2 and 3, and each one whose files are given."""

    @property
    def suites(self) -> tuple[str, ...]:
        sources = {"mk_niah_1": self.filler} | {
            name: getattr(self, name).data for name in ("babilong", "longhealth", "qasper")
        }
        default = ["mk_niah_2", "mk_niah_3", *filter(sources.get, sources)]
        names = self.benchmarks or default
        variants = {"mk_niah": ("mk_niah_1", "mk_niah_2", "mk_niah_3")}
        return tuple(sorted({suite for name in names for suite in variants.get(name, (name,))}))

    @property
    def views(self) -> tuple[Figure, ...]:
        metrics = {name: "perplexity" if name == "qasper" else "accuracy" for name in self.suites}
        plots = tuple(
            Plot(
                y=f"{suite}/{{x}}/{metric}",
                title=suite,
                x_label="tokens",
                y_label=metric,
                log_x=True,
                marks=f"{suite}/{{x}}/beyond_window",
                marks_label="rows beyond the model's window",
            )
            for suite, metric in metrics.items()
        )
        caption = "Rows beyond the model's window are not scored; the table counts them."
        return (Figure(title="Long context, by length", plots=plots, caption=caption),)
