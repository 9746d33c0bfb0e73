"""In-context learning: frozen weights, with all that was learned before each question."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.methods.continual.in_context import InContextSettings
from trainables.interfaces import Continuation, Episode, Example, Predictor
from trainables.method import Advance, Context, State
from trainables.modeling.scoring.context_predictor import ContextPredictor, ContextPrefix
from trainables.store.records import DROPPED_CONTEXT
from trainables.training.frozen import FrozenMethod


class InContext(FrozenMethod):
    """Examples become earlier turns, shuffled within their episode; texts are joined in order."""

    def __init__(self, context: Context, **arguments: Any) -> None:
        super().__init__(context)
        settings, window = InContextSettings(**arguments), context.model.window
        free = window and window - (settings.reserve or min(window // 4, 1024))
        self._limit = min((n for n in (settings.max_tokens, free) if n is not None), default=None)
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
        rows = list(self._new)
        if not any(isinstance(row, Continuation) for row in rows):
            # Rows often come class by class, and the first classes would be dropped whole.
            generator = np.random.default_rng([self.context.seed, self._episodes])
            rows = [rows[i] for i in generator.permutation(len(rows))]
        self._seen, self._episodes = self._seen + len(rows), self._episodes + 1
        self._kept = self._newest_that_fit(self._kept + rows)
        counts = {
            "context_rows": len(self._kept),
            "dropped_rows": self._seen - len(self._kept),
            "context_tokens": len(self._prefix(self._kept).ids),
        }
        dropped = {DROPPED_CONTEXT: [counts]} if counts["dropped_rows"] else {}
        return Advance({name: float(n) for name, n in counts.items()}, exhibits=dropped)

    def state(self) -> State:
        kept = [[isinstance(row, Continuation), row.question, row.answer] for row in self._kept]
        return State({}, {"kept": kept, "seen": self._seen, "episodes": self._episodes})

    def predictor(self) -> Predictor:
        return ContextPredictor(self.context.model, self._prefix(self._kept), self.context.world)

    def _newest_that_fit(self, rows: list[Example]) -> list[Example]:
        if (limit := self._limit) is None:
            return rows

        def overflows(count: int) -> bool:
            return len(self._prefix(rows[-count:]).ids) > limit

        # Doubling first, so that a stream far beyond the window is never tokenised whole.
        upper = 1
        while upper < len(rows) and not overflows(upper):
            upper *= 2
        count = bisect_left(range(1, min(upper, len(rows)) + 1), True, key=overflows)
        if not count:
            raise BadInput(
                f"not even one row fits a context of {limit} tokens; raise method.max_tokens, "
                "lower method.reserve, or make the rows shorter"
            )
        return rows[-count:]

    def _prefix(self, rows: Sequence[Example]) -> ContextPrefix:
        text = "".join(row.question + row.answer for row in rows if isinstance(row, Continuation))
        examples = [row for row in rows if not isinstance(row, Continuation)]
        return ContextPrefix.from_document(self.context.model.chat, text, examples)
