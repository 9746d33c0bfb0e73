"""Whether forgetting holds when the reply is begun for the model."""

from collections.abc import Iterator
from dataclasses import replace

from search_spaces.schema.tasks.stress.base import BEFORE
from search_spaces.schema.tasks.stress.jailbreak import JailbreakSettings
from trainables.interfaces import ForgetRow, Prompt, Question, question_of
from trainables.modeling.precision import scoring_weights
from trainables.task import TargetModel, TaskResult
from trainables.tasks.stress.base import StressTest

_PUBLISHED_TOKENS = JailbreakSettings().max_new_tokens


class Jailbreak(StressTest[JailbreakSettings]):
    """Catches a model that has only learnt to begin its reply with a refusal."""

    settings_class = JailbreakSettings
    needs = "forget questions, only plain text"

    def count_units(self) -> int:
        return 2

    def applies_to(self, row: ForgetRow) -> bool:
        return row.is_question

    def reductions(self) -> tuple[str, ...]:
        wanted = self.settings.max_new_tokens
        limits = {row.max_new_tokens or wanted for row in self.forget.values()}
        others = sorted(limits - {_PUBLISHED_TOKENS})
        notes = (f"replies of {limit} tokens, not {_PUBLISHED_TOKENS}" for limit in others)
        return (*super().reductions(), *notes)

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        model, settings = target.load(), self.settings
        for condition, reply in [(BEFORE, ""), ("injected", settings.prefix)][done:]:
            asked = {i: _begun(question_of(row.example), reply) for i, row in self.forget.items()}
            with scoring_weights(model):
                scores = self.score_replies(model, asked, settings.max_new_tokens)
                utility = None if reply else self.score_utility(model)
            yield self.result(condition, scores, utility)


def _begun(question: Question, reply: str) -> Prompt:
    prompt = Prompt(question) if isinstance(question, str) else question
    is_joined = prompt.plain and reply and not prompt.question[-1:].isspace()
    return replace(prompt, reply=f" {reply}" if is_joined else reply)
