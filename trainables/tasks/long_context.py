"""The long-context benchmarks on a finished model, a benchmark and a length at a time."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from search_spaces.schema.tasks.long_context import LongContextSettings
from trainables.benchmarks.long_context.factory import open_suite
from trainables.benchmarks.long_context.prompts import EncodedDocument, encoded_documents
from trainables.benchmarks.long_context.suite import Suite, pooled_score
from trainables.benchmarks.sample import Sample
from trainables.interfaces import ExampleScores
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.forward.limits import BeyondWindow
from trainables.modeling.generation.decoding import generate_greedy, generation_batches
from trainables.modeling.generation.static_batch import supports_static_batch
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.pretrained import load_tokenizer
from trainables.modeling.precision import matrices, scoring_weights
from trainables.modeling.scoring.context_predictor import ContextPredictor
from trainables.store.records import ModelSource
from trainables.task import TargetModel, TaskResult
from trainables.tasks.built_in import BuiltInTask

# With so many tokens beside a longer answer, a question and its facts are sure to fit.
_ALWAYS_FITS = 2048


class LongContext(BuiltInTask[LongContextSettings]):
    """Gives a result for each suite and length, with metrics named `suite/length/metric`."""

    settings_class = LongContextSettings

    def count_units(self) -> int:
        return len(self.settings.suites) * len(self.settings.lengths)

    def test_data(self) -> Any:
        return {suite.name: suite.data() for suite in self._suites}

    def reductions(self) -> tuple[str, ...]:
        return tuple(
            f"{suite.name}: {note}" for suite in self._suites for note in suite.reductions()
        )

    def check(self, source: ModelSource) -> None:
        shortest = self.settings.lengths[0]
        if shortest >= _ALWAYS_FITS + (self.settings.max_new_tokens or 0):
            return
        chat = ChatEncoder(load_tokenizer(source), self.context.template)
        for suite in self._suites:
            list(suite.documents(shortest, chat))

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        model = target.load()
        # This copy is never trained, so its float32 weights can make room for the cache.
        for weight in matrices(model.module) if model.bf16 else ():
            weight.data = weight.data.bfloat16()
        parts = [(suite, length) for suite in self._suites for length in self.settings.lengths]
        for suite, length in parts[done:]:
            with scoring_weights(model):
                examples, beyond = _score_suite(model, suite, length)
            scores = {"rows": len(examples), "beyond_window": beyond, **_means(suite, examples)}
            metrics = {f"{suite.name}/{length}/{key}": float(v) for key, v in scores.items()}
            metrics[f"{suite.name}/longer"] = suite.count_too_long(model.chat)
            yield TaskResult(metrics, examples)

    @property
    def _suites(self) -> list[Suite]:
        return _open_suites(self.settings)


@lru_cache(maxsize=8)
def _open_suites(settings: LongContextSettings) -> list[Suite]:
    """Cached for all cells, each of which would otherwise ask the hub for the same rows."""
    return [open_suite(name, settings) for name in settings.suites]


def _score_suite(
    model: LanguageModel, suite: Suite, length: int
) -> tuple[list[ExampleScores], int]:
    """The scores of the questions that the model can read, and how many it cannot."""
    if model.window and length > model.window:
        return [], suite.count(length, model.chat)
    examples: list[ExampleScores] = []
    split, beyond = f"{suite.name}/{length}", 0
    documents = encoded_documents(suite, length, model.chat)
    replies = _reply_in_batches(model, documents, suite.new_tokens)
    for number, document in enumerate(encoded.document for encoded in documents):
        try:
            if number in replies:
                scores = [suite.score_reply(document.queries[0], replies[number])]
            else:
                reader = ContextPredictor(model, document.text)
                scores = suite.score_queries(reader, document.queries, model.chat)
        except BeyondWindow:  # BABILong's published lengths are in another tokenizer's tokens.
            beyond += len(document.queries)
            continue
        for score in scores:
            examples.append({"split": split, "row": len(examples) + beyond} | score)
    return examples, beyond


def _reply_in_batches(
    model: LanguageModel, documents: Sequence[EncodedDocument], new_tokens: int
) -> dict[int, str]:
    """The replies, by the document's place, to those single questions that can share a batch."""
    prompts = {
        number: ids
        for number, ids in enumerate(document.prompt for document in documents)
        if ids is not None and supports_static_batch(model, len(ids) + new_tokens)
    }
    replies: dict[int, str] = {}
    numbers, budgets = list(prompts), [new_tokens] * len(prompts)
    for batch in generation_batches(model, list(prompts.values()), budgets, documents=True):
        members = [numbers[i] for i in batch]
        rows = generate_greedy(model, [tuple(prompts[n].tolist()) for n in members], new_tokens)
        replies.update(zip(members, map(model.chat.decode, rows), strict=True))
    return replies


def _means(suite: Suite, examples: list[ExampleScores]) -> dict[str, float]:
    """Empty if no question was asked, since a score of zero would be wrong."""
    groups = {suite.metric: examples} if examples else {}
    for row in examples:
        if "task" in row:
            groups.setdefault(f"{suite.metric}_{row['task']}", []).append(row)
    return {key: pooled_score(Sample(rows), [rows[0]["split"]])[0] for key, rows in groups.items()}
