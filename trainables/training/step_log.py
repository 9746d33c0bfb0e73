"""Following a trial one optimizer step at a time."""

from collections.abc import Callable, Mapping

Logged = dict[str, float]


class StepLog:
    """Keeps what each step logged, passes it to `show`, and ends the trial after `limit` steps.

    The limit changes nothing else, so those steps are the first of the whole trial's. For a method
    that reports no steps of its own, each unit counts as one.
    """

    def __init__(
        self, limit: int | None = None, show: Callable[[int, Logged], None] = lambda *_: None
    ) -> None:
        self.logged: list[Logged] = []
        self._limit, self._show, self._before_unit = limit, show, 0

    def add(self, logged: Mapping[str, float]) -> bool:
        """Take in a step, and return whether another may follow."""
        self.logged.append({name: float(value) for name, value in logged.items()})
        self._show(len(self.logged), self.logged[-1])
        return self._has_room()

    def end_unit(self, logged: Mapping[str, float]) -> bool:
        """Take in a unit, and return whether another may follow."""
        if len(self.logged) == self._before_unit:
            self.add(logged)
        self._before_unit = len(self.logged)
        return self._has_room()

    def _has_room(self) -> bool:
        return self._limit is None or len(self.logged) < self._limit
