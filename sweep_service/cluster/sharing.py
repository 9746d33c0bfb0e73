"""How sweeps on one cluster take turns.

Ray would give everything to the first sweep, since a sweep keeps its workers from trial to trial.
So each driver posts a `Claim`, reads the others', and gives way where `must_give_way` says so: it
starts no trial, and frees the workers of each one that ends. No trial is interrupted.

None can deadlock, since a trial gets all its workers at once or none, and never asks for more.
"""

import json
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Protocol

from pydantic import BaseModel, ValidationError

_EXCHANGE_SECONDS = 1.0
# A claim that has not changed for so long is that of a dead driver.
_SILENT_SECONDS = 60.0
# A sweep that finds no room for so long, though no other holds any, is not waiting for them.
_FUTILE_SECONDS = 60.0
_ROUNDING = 1e-9


class Claim(BaseModel):
    """What a sweep has and wants, as shares of the cluster's GPUs or cores, whichever is larger."""

    held: float = 0.0
    wanted: float = 0.0
    """The share of the smallest trial for which it has found no room; 0 if there is none."""
    waited: float = 0.0
    """For how many seconds it has held nothing."""
    overdue: bool = False
    """Whether that is longer than its `sharing.wait_minutes`."""


def must_give_way(own: Claim, trial_share: float, others: Collection[Claim]) -> bool:
    """Whether a sweep must not start a trial that takes `trial_share` of the cluster.

    It gives way to a sweep that would still hold less than it does, which evens out the shares.
    Where the trials do not fit side by side, it gives way to one that is overdue and has waited
    longer, which makes them take turns.
    """
    with_trial = own.held + trial_share - _ROUNDING
    return any(
        (other.overdue and other.waited > own.waited)
        or (own.held > 0 and other.wanted > 0 and other.held + other.wanted < with_trial)
        for other in others
    )


class Board(Protocol):
    """Texts by name, which all of a cluster's drivers can read and write."""

    def read(self) -> dict[str, str]: ...
    def write(self, name: str, text: str) -> None: ...
    def remove(self, name: str) -> None: ...


class ClusterShare:
    """One sweep's side: it keeps its own claim posted, and the others' in `others`.

    Only this process's clock is used, since the nodes' clocks may differ.
    """

    def __init__(
        self,
        board: Board,
        name: str,
        wait_seconds: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`name` is the sweep's, so that a resumed one replaces the claim of its dead driver."""
        self._board, self._name, self._clock = board, name, clock
        self._wait_seconds = self._patience = wait_seconds
        self._waiting_since = self._others_held_at = clock()
        self._exchanged_at = -float("inf")
        self._seen: dict[str, tuple[str, float]] = {}
        self._alive: set[str] = set()
        """The claims that were seen to change. Any other may be a dead driver's."""
        self._claim = Claim()
        self.others: list[Claim] = []

    def update(self, held: float, wanted: float) -> None:
        """Call it often, with the present values of these fields of `Claim`."""
        now = self._clock()
        if held:
            self._waiting_since, self._patience = now, self._wait_seconds
        if not self._claim.overdue or any(other.held for other in self.others):
            self._others_held_at = now
        elif now > self._others_held_at + _FUTILE_SECONDS:
            # A lost node or another program is in its way. It asks ever less often.
            self._waiting_since, self._patience = now, 2 * max(self._patience, _FUTILE_SECONDS)
        waited = now - self._waiting_since
        overdue = wanted > 0 and waited > self._patience
        self._claim = Claim(held=held, wanted=wanted, waited=waited, overdue=overdue)
        if now >= self._exchanged_at + _EXCHANGE_SECONDS:
            self._exchange(now)

    @property
    def is_alone(self) -> bool:
        return not self._seen

    def must_give_way(self, trial_share: float) -> bool:
        return must_give_way(self._claim, trial_share, self.others)

    def leave(self) -> None:
        self._board.remove(self._name)

    def _exchange(self, now: float) -> None:
        self._exchanged_at = now
        self._board.write(self._name, json.dumps(self._claim.model_dump() | {"posted": now}))
        texts = {name: text for name, text in self._board.read().items() if name != self._name}
        unchanged = {name: seen for name, seen in self._seen.items() if seen[0] == texts.get(name)}
        self._alive = (self._alive | (self._seen.keys() - unchanged.keys())) & texts.keys()
        self._seen = {name: (text, now) for name, text in texts.items()} | unchanged
        self.others = []
        for name, (text, changed_at) in self._seen.items():
            if now > changed_at + _SILENT_SECONDS:
                self._board.remove(name)
            elif name in self._alive:
                with suppress(ValidationError):  # Another release may have posted it.
                    self.others.append(Claim.model_validate_json(text))
