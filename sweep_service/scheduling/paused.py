"""Which of a cell's pruned trials keep a checkpoint."""


class PausedTrials:
    """Up to `limit` trials. When it is full, the one that has done least makes way."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.done: dict[str, int] = {}
        """Each trial's id → the units that its checkpoint saves."""

    def has_room_for(self, done: int) -> bool:
        return len(self.done) < self._limit or any(done >= kept for kept in self.done.values())

    def add(self, trial_id: str, done: int) -> list[str]:
        """Return the trials that lose their checkpoint."""
        self.done[trial_id] = done
        dropped = sorted(self.done, key=self.done.__getitem__)[
            : max(0, len(self.done) - self._limit)
        ]
        for name in dropped:
            del self.done[name]
        return dropped
