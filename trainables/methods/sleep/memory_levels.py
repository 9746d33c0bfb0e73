"""Learning into memory levels, each updated at its own interval."""

from collections.abc import Sequence
from typing import Any, ClassVar

from search_spaces.schema.methods.sleep.memory_levels import LevelsSettings, MemoryLevelsSettings
from search_spaces.schema.sweep import CellSettings
from trainables.interfaces import Episode, Example
from trainables.method import Context, State
from trainables.methods.sleep.memory import Memory
from trainables.training.checks import refuse_short_episodes, refuse_weight_choices
from trainables.training.stream import StreamMethod


class MemoryLevels(StreamMethod):
    """Fine-tunes the levels of a `Memory`, without consolidation.

    Each level collects the optimizer's steps g, and applies θ ← θ − Σ η·g only once in its
    interval of batches. So fast levels follow the newest rows, and slow ones change rarely.
    """

    ends_in_a_model = False
    schema: ClassVar[type[LevelsSettings]] = MemoryLevelsSettings

    def __init__(self, context: Context, **arguments: Any) -> None:
        super().__init__(context)
        self.settings = settings = self.schema(**arguments)
        self.memory = Memory(
            context.model, settings.shares, settings.rank, context.seed, self._active_experts
        )

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        refuse_weight_choices(settings, "its own memory", "zero_stage")
        fastest = cls.schema(**settings.method.arguments).active_intervals[0]
        refuse_short_episodes(settings.train, episodes, fastest)
        return {}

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

    def _load_weights(self, state: State | None) -> None:
        if state:
            self.memory.load(state.weights)

    @property
    def _active_experts(self) -> int | None:
        """How many of a level's experts a token uses; None for all."""
        return None
