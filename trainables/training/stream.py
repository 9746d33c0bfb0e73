"""The base of methods that fine-tune on an episode's rows, and act between two batches."""

import math
from collections.abc import Sequence

from trainables.data.sampling import epoch_batches
from trainables.interfaces import Continuation, Episode, Example
from trainables.method import Advance, State
from trainables.modeling.chat.encoder import Tokens
from trainables.training.engine_method import EngineMethod
from trainables.training.step import nll_step


class StreamMethod(EngineMethod):
    """Takes a step of fine-tuning on each batch of the rows to learn, and then calls `after_batch`.

    The chunks of a text are read in their order, and other rows are shuffled.
    """

    allows_sampled_curvature = False
    batches = 0
    """Batches read so far. The count, and so any cycle of updates, spans the episodes."""

    def begin(self, episode: Episode, state: State | None = None) -> None:
        self._release_engine()
        self._rows = episode.learn
        self._epochs: dict[int, list[Sequence[Example]]] = {}
        self._start_schedule(math.ceil(len(self._rows) / self.context.train.batch_size), state)
        if state:
            self.batches = state.rank_state["batches"]
        self._load_weights(state)
        self._start_engine(state)

    def advance(self) -> Advance:
        context, logged = self.context, []
        epoch = self._step // self._steps_per_epoch
        for rows in self._batches(epoch):
            encoded = self.step_rows(rows)
            logged.append(nll_step(context, self._engine, encoded, self._rates[self._step]))
            self._step, self.batches = self._step + 1, self.batches + 1
            self.after_batch(rows, epoch == context.train.epochs - 1)
            if not context.report_step(logged[-1]):
                break
        return self._epoch_result(logged)

    def step_rows(self, rows: Sequence[Example]) -> list[Tokens]:
        """What the step on this batch trains on."""
        return list(map(self.context.model.chat.encode, rows))

    def after_batch(self, rows: Sequence[Example], last_epoch: bool) -> None:
        """Override it to act after each step."""

    def recent_rows(self, batches: int) -> list[Example]:
        """The rows of the last `batches` batches, as far back as this episode's first."""
        steps = range(max(0, self._step - batches), self._step)
        places = (divmod(step, self._steps_per_epoch) for step in steps)
        return [row for epoch, batch in places for row in self._batches(epoch)[batch]]

    def state(self) -> State:
        return self._engine_state(step=self._step, batches=self.batches)

    def _batches(self, epoch: int) -> list[Sequence[Example]]:
        if epoch not in self._epochs:
            self._epochs[epoch] = self._draw_batches(epoch)
        return self._epochs[epoch]

    def _draw_batches(self, epoch: int) -> list[Sequence[Example]]:
        rows, size = self._rows, self.context.train.batch_size
        if all(isinstance(row, Continuation) for row in rows):
            return [rows[start : start + size] for start in range(0, len(rows), size)]
        drawn = epoch_batches(len(rows), size, self.context.seed, epoch)
        return [[rows[i] for i in numbers] for numbers in drawn]
