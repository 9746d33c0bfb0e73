"""The long-context benchmarks on a finished model, a benchmark and a length at a time."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from search_spaces import long_context
from search_spaces.errors import BadInput
from trainables.benchmarks.long_context.suite import Suite
from trainables.benchmarks.long_context.suites import open_suite, pooled
from trainables.benchmarks.sample import Sample
from trainables.downstream.task import Finding, Subject, Task
from trainables.interfaces import ExampleScores
from trainables.modeling.chat import Chat
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.limits import BeyondWindow
from trainables.modeling.loading import load_tokenizer
from trainables.modeling.reading import ReadingPredictor
from trainables.store.records import Source

# With so many tokens beside a longer answer, a question and its facts are sure to fit.
_SHORT = 2048


class LongContext(Task[long_context.LongContext]):
    @property
    def units(self) -> int:
        return len(self._suites) * len(self.settings.lengths)

    def data(self) -> Any:
        return {suite.name: suite.data() for suite in self._suites}

    def reductions(self) -> tuple[str, ...]:
        return tuple(
            f"{suite.name}: {note}" for suite in self._suites for note in suite.reductions()
        )

    def check(self, source: Source) -> None:
        if (shortest := self.settings.lengths[0]) >= _SHORT + (self.settings.max_new_tokens or 0):
            return
        chat = Chat(load_tokenizer(source), self.trial.model.template)
        for suite in self._suites:
            try:
                list(suite.documents(shortest, chat))
            except BadInput as error:
                raise BadInput(f"long_context: {error}") from None

    def findings(self, subject: Subject, done: int) -> Iterator[Finding]:
        model = subject.load()
        parts = [(suite, length) for suite in self._suites for length in self.settings.lengths]
        for suite, length in parts[done:]:
            examples, beyond = _scored(model, suite, length)
            found = {"rows": len(examples), "beyond_window": beyond, **_means(suite, examples)}
            metrics = {f"{suite.name}/{length}/{key}": float(v) for key, v in found.items()}
            yield Finding(metrics | {f"{suite.name}/longer": suite.longer(model.chat)}, examples)

    @property
    def _suites(self) -> list[Suite]:
        return _opened(self.settings)


@lru_cache(maxsize=8)
def _opened(settings: long_context.LongContext) -> list[Suite]:
    """Once for all cells, each of which would otherwise ask the hub for the same rows."""
    return [open_suite(name, settings) for name in settings.suites]


def _scored(model: LanguageModel, suite: Suite, length: int) -> tuple[list[ExampleScores], int]:
    """The scores of the questions that the model can read, and how many it cannot."""
    if model.window and length > model.window:
        return [], suite.count(length, model.chat)
    examples: list[ExampleScores] = []
    beyond = 0
    for document in suite.documents(length, model.chat):
        try:
            scores = suite.judge(
                ReadingPredictor(model, document.text), document.queries, model.chat
            )
        except BeyondWindow:  # BABILong's published lengths are in another tokenizer's tokens.
            beyond += len(document.queries)
            continue
        for own in scores:
            examples.append(
                {"split": f"{suite.name}/{length}", "row": len(examples) + beyond} | own
            )
    return examples, beyond


def _means(suite: Suite, examples: list[ExampleScores]) -> dict[str, float]:
    """None at all where no question was put: a score of zero would be a wrong one."""
    groups = {suite.metric: examples} if examples else {}
    for row in examples:
        if "task" in row:
            groups.setdefault(f"{suite.metric}_{row['task']}", []).append(row)
    return {key: pooled(Sample(rows), [rows[0]["split"]])[0] for key, rows in groups.items()}
