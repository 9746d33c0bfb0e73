"""What a sweep's attempts hold of the cluster, and whether another may be asked for."""

import time
from collections.abc import Collection

import ray

from search_spaces.schema.limits import Sharing
from sweep_service.cluster import ray_compat
from sweep_service.cluster.sharing import ClusterShare
from trainables.store.hashing import digest
from trainables.tune.worker_group import TrialResources

_LOOK_SECONDS = 1.0


class Allocation:
    """Follows each attempt from asking for resources to having them, and claims the sweep's share.

    `sharing` is None on an embedded Ray, which no other sweep can join.
    """

    def __init__(self, sharing: Sharing | None, folder_url: str) -> None:
        self._share = sharing and ClusterShare(
            ray_compat.KeyValueBoard(), digest(folder_url), 60 * sharing.wait_minutes
        )
        self.holding: dict[str, TrialResources] = {}
        self.waiting: dict[str, TrialResources] = {}
        """By trial. One whose processes are only starting still counts as waiting."""
        self._without_room: set[str] = set()
        self._totals: dict[str, float] = {}
        self._looked_at, self._trial_share = -float("inf"), 0.0

    def ask(self, name: str, resources: TrialResources) -> None:
        self.holding.pop(name, None)
        self._without_room.discard(name)
        self.waiting[name] = resources

    def note_start(self, name: str) -> None:
        """Its trainable has started. Under Ray Train that is before its ranks have any room."""
        if name in self.waiting and not self.waiting[name].ray_train_node:
            self.holding[name] = self.waiting.pop(name)

    def update(self, running: Collection[str]) -> None:
        """Forget the attempts that are not `running` any more, and renew the claim."""
        self.holding = {name: each for name, each in self.holding.items() if name in running}
        self.waiting = {name: each for name, each in self.waiting.items() if name in running}
        if time.monotonic() > self._looked_at + _LOOK_SECONDS:
            self._look()
        self._without_room &= self.waiting.keys()
        if self._share:
            held = list(map(self._share_of, self.holding.values()))
            wanted = (self._share_of(self.waiting[name]) for name in self._without_room)
            # Its next trial is taken to be like those that it has, or had last.
            self._trial_share = min(held, default=self._trial_share)
            # No sweep can make room for a trial that needs nodes which are not up.
            self._share.update(sum(held), min((w for w in wanted if w <= 1), default=0.0))

    def leave(self) -> None:
        if self._share:
            self._share.leave()

    @property
    def gpus(self) -> float:
        """How many its attempts hold. On CPU, each worker counts as one."""
        return sum(each.workers * (each.gpus or 1) for each in self.holding.values())

    @property
    def is_short_of_room(self) -> bool:
        return bool(self._without_room)

    @property
    def is_shared(self) -> bool:
        return bool(self._share and not self._share.is_alone)

    @property
    def others_wait(self) -> bool:
        return bool(self._share and any(other.wanted for other in self._share.others))

    @property
    def must_give_way(self) -> bool:
        return bool(self._share and self._share.must_give_way(self._trial_share))

    def _look(self) -> None:
        self._looked_at = time.monotonic()
        self._totals = ray.cluster_resources() if self._share else {}
        under_train = any(each.ray_train_node for each in self.waiting.values())
        if not (under_train or (self._share and self.waiting)):
            return
        placed, pending = ray_compat.placement_group_bundles()
        for name, resources in list(self.waiting.items()):
            tag = resources.memory_tag
            if tag and any(bundles[0].get("memory") == tag for bundles in placed):
                self.holding[name] = self.waiting.pop(name)
        self._without_room = {
            name
            for name, each in self.waiting.items()
            if [each.bundle | ({"memory": each.memory_tag} if each.memory_tag else {})]
            * each.workers
            in pending
        }

    def _share_of(self, resources: TrialResources) -> float:
        return resources.workers * max(
            amount / (self._totals.get(name) or amount / 2)
            for name, amount in resources.bundle.items()
        )
