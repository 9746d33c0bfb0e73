"""Learning into memory levels, each updated at its own interval."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from search_spaces.errors import BadInput
from search_spaces.schema.methods.sleep.memory_levels import LevelsSettings, MemoryLevelsSettings
from search_spaces.schema.sweep import CellSettings
from trainables.data.sampling import epoch_batches
from trainables.interfaces import Continuation, Episode, Example
from trainables.method import Advance, Context, State
from trainables.methods.sleep.memory import Memory
from trainables.training.checks import refuse_weight_choices
from trainables.training.engine_method import EngineMethod
from trainables.training.step import nll_step


class MemoryLevels(EngineMethod):
    """Fine-tunes the levels of a `Memory`, without consolidation.

    Each level collects the optimizer's steps g, and applies θ ← θ − Σ η·g only once in its
    interval of batches. So fast levels follow the newest rows, and slow ones change rarely.
    """

    ends_in_a_model = False
    allows_sampled_curvature = False
    schema: ClassVar[type[LevelsSettings]] = MemoryLevelsSettings

    def __init__(self, context: Context, **arguments: Any) -> None:
        super().__init__(context)
        self.settings = settings = self.schema(**arguments)
        self.memory = Memory(
            context.model, settings.shares, settings.rank, context.seed, self._active_experts
        )
        self.batches = 0
        """Batches read so far. The count, and so every level's cycle, spans the episodes."""

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        refuse_weight_choices(settings, "its own memory", "zero_stage")
        train, fastest = settings.train, cls.schema(**settings.method.arguments).active_intervals[0]
        shortest = min(len(episode.learn) for episode in episodes)
        if (batches := math.ceil(shortest / train.batch_size) * train.epochs) < fastest:
            raise BadInput(
                f"method.intervals starts at {fastest} batches, but an episode has only {batches}, "
                "so it could be tested unlearned; shorten the intervals or raise train.epochs"
            )
        return {}

    def begin(self, episode: Episode, state: State | None = None) -> None:
        self._release_engine()
        self._rows = episode.learn
        self._start_schedule(math.ceil(len(self._rows) / self.context.train.batch_size), state)
        if state:
            self.batches = state.rank_state["batches"]
            self.memory.load(state.weights)
        self._start_engine(state)

    def advance(self) -> Advance:
        context, logged = self.context, []
        epoch = self._step // self._steps_per_epoch
        for rows in self._batches(epoch):
            encoded = list(map(context.model.chat.encode, rows))
            logged.append(nll_step(context, self._engine, encoded, self._rates[self._step]))
            self._step, self.batches = self._step + 1, self.batches + 1
            self.after_batch(rows, epoch == context.train.epochs - 1)
            if not context.report_step(logged[-1]):
                break
        return self._epoch_result(logged)

    def due_levels(self) -> list[int]:
        """The levels that are updated after this batch, fastest first."""
        intervals = self.settings.active_intervals
        return [level for level, interval in enumerate(intervals) if self.batches % interval == 0]

    def after_batch(self, rows: Sequence[Example], last_epoch: bool) -> None:
        for level in self.due_levels():
            self.memory.update(level)

    def state(self) -> State:
        progress = {"step": self._step, "batches": self.batches}
        return State(self.memory.weights(), progress | {"optimizer": self._engine.state_dict()})

    def close(self) -> None:
        self._release_engine()
        self.memory.close()

    @property
    def _active_experts(self) -> int | None:
        """How many of a level's experts a token uses; None for all."""
        return None

    def _batches(self, epoch: int) -> list[Sequence[Example]]:
        """A text's chunks stay in their order; other rows are shuffled."""
        rows, size = self._rows, self.context.train.batch_size
        if all(isinstance(row, Continuation) for row in rows):
            return [rows[start : start + size] for start in range(0, len(rows), size)]
        drawn = epoch_batches(len(rows), size, self.context.seed, epoch)
        return [[rows[i] for i in numbers] for numbers in drawn]
