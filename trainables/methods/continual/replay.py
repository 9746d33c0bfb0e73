"""Experience replay: fine-tuning on new rows mixed with stored ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.schema.methods.continual.replay import ReplaySettings
from search_spaces.schema.sweep import CellSettings
from trainables.data.sampling import paired_rows
from trainables.interfaces import Continuation, Episode, Example
from trainables.method import Advance, Context, State
from trainables.methods.sleep.prompts import Reservoir
from trainables.modeling.chat.encoder import Tokens
from trainables.training.stream import StreamMethod


class Replay(StreamMethod):
    """Adds to each batch as many stored rows, or all of them if there are fewer.

    The store is a uniform sample of the rows learned so far, drawn as Sleep draws its prompts. A
    question and its answer are offered to it when their episode ends, and a chunk of text once it
    has been trained on for the last time.
    """

    def __init__(self, context: Context, **arguments: Any) -> None:
        super().__init__(context)
        self._store = Reservoir(ReplaySettings(**arguments).kept_rows, context.seed)

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        if settings.train.zero_stage == 3:
            raise BadInput(
                "replay needs whole weights at the start of each episode; "
                "set train.zero_stage to 2 or less"
            )
        return {}

    def begin(self, episode: Episode, state: State | None = None) -> None:
        super().begin(episode, state)
        if state:
            self._store.offered = state.rank_state["offered"]
            self._store.kept = list(state.rank_state["kept"])

    def advance(self) -> Advance:
        advance = super().advance()
        if self._step == len(self._rates):
            self._offer([row for row in self._rows if not isinstance(row, Continuation)])
        kept = self._store.kept
        sizes = {"kept_rows": len(kept), "kept_tokens": sum(len(row) - 1 for row in kept)}
        return replace(advance, logged=advance.logged | sizes)

    def step_rows(self, rows: Sequence[Example]) -> list[Tokens]:
        kept = self._store.kept
        drawn = paired_rows(len(kept), min(len(rows), len(kept)), self.context.seed, self.batches)
        return super().step_rows(rows) + [Tokens(kept[i][1:], kept[i][0]) for i in drawn]

    def after_batch(self, rows: Sequence[Example], last_epoch: bool) -> None:
        if last_epoch:
            self._offer([row for row in rows if isinstance(row, Continuation)])

    def state(self) -> State:
        state, store = super().state(), {"offered": self._store.offered, "kept": self._store.kept}
        return State(state.weights, state.rank_state | store)

    def _offer(self, rows: Sequence[Example]) -> None:
        """A row is stored as plain numbers, for checkpoints: its prompt's length, then its ids."""
        encoded = map(self.context.model.chat.encode, rows)
        self._store.offer((row.prompt_length, *row.ids) for row in encoded)
