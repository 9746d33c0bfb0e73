"""In-context learning: frozen weights, with all that was learned before each question."""

from typing import Any

from search_spaces.schema.methods.continual.in_context import InContextSettings
from trainables.interfaces import Continuation, Episode, Example, Predictor
from trainables.method import Advance, Context, State
from trainables.modeling.scoring.context_predictor import ContextPredictor
from trainables.modeling.scoring.context_rows import (
    context_limit,
    newest_that_fit,
    prefix_of,
    reading_order,
)
from trainables.store.records import DROPPED_CONTEXT
from trainables.training.frozen import FrozenMethod


class InContext(FrozenMethod):
    """Examples become earlier turns, shuffled within their episode; texts are joined in order."""

    def __init__(self, context: Context, **arguments: Any) -> None:
        super().__init__(context)
        settings = InContextSettings(**arguments)
        self._limit = context_limit(context.model.window, settings.max_tokens, settings.reserve)
        self._kept: list[Example] = []
        self._seen = self._episodes = 0

    def begin(self, episode: Episode, state: State | None = None) -> None:
        self._new = episode.learn
        if state:
            self._seen, self._episodes = state.rank_state["seen"], state.rank_state["episodes"]
            self._kept = [
                (Continuation if is_text else Example)(*words)
                for is_text, *words in state.rank_state["kept"]
            ]

    def advance(self) -> Advance:
        chat = self.context.model.chat
        rows = reading_order(self._new, self.context.seed, self._episodes)
        self._seen, self._episodes = self._seen + len(rows), self._episodes + 1
        advice = "raise method.max_tokens, lower method.reserve"
        self._kept = newest_that_fit(chat, self._kept + rows, self._limit, advice)
        counts = {
            "context_rows": len(self._kept),
            "dropped_rows": self._seen - len(self._kept),
            "context_tokens": len(prefix_of(chat, self._kept).ids),
        }
        dropped = {DROPPED_CONTEXT: [counts]} if counts["dropped_rows"] else {}
        return Advance({name: float(n) for name, n in counts.items()}, exhibits=dropped)

    def state(self) -> State:
        kept = [[isinstance(row, Continuation), row.question, row.answer] for row in self._kept]
        return State({}, {"kept": kept, "seen": self._seen, "episodes": self._episodes})

    def predictor(self) -> Predictor:
        model = self.context.model
        return ContextPredictor(model, prefix_of(model.chat, self._kept), self.context.world)
