"""The resources of each trial, and how many trials run at once."""

import secrets
import time
from collections.abc import Collection
from dataclasses import replace

import ray

from search_spaces.loading.cells import Sweep
from sweep_service.cluster.allocation import Allocation
from sweep_service.cluster.capacity import Capacity
from sweep_service.cluster.ray_compat import remove_placement_groups
from trainables.store.folder import RunFolder
from trainables.store.records import Trial
from trainables.tune.spare_rank import start_spare_rank
from trainables.tune.worker_group import TrialResources

# Ray Train takes about a minute longer to start, which a shorter fine-tune would notice.
LONG_FINETUNE_STEPS = 500
_RECOUNT_SECONDS = 10


class Placement:
    """Says what each of a sweep's trials asks of the cluster, and how many may run at once.

    It needs a connection to Ray. The constructor refuses a sweep whose trials could never run.
    """

    def __init__(self, sweep: Sweep, folder: RunFolder, embedded: bool) -> None:
        self._sweep, self._folder, self._embedded = sweep, folder, embedded
        capacity = Capacity.of_cluster(sweep.settings.autoscaling)
        self.has_gpu = capacity.has_gpu
        self._resources = {
            cell.id: capacity.trial_resources(cell.settings.train) for cell in sweep.cells
        }
        self._task_resources = {
            (cell.id, name): capacity.task_resources(name, task, self._resources[cell.id])
            for cell in sweep.cells
            for name, task in cell.settings.tasks.items()
        }
        self._memory_tags: dict[str, int] = {}
        self._issued_tags: set[int] = set()
        self._freed_at = 0.0
        self.allocation = Allocation(None if embedded else sweep.settings.sharing, folder.files.url)
        self._spare: tuple[TrialResources, str] | None = None
        self._slots, self._counted_at = 1, -float("inf")

    def start_first_rank(self) -> None:
        """Let the first trial's rank start now, where it can do without its placement group."""
        first = self._resources[(cell := self._sweep.cells[0]).id]
        if self._embedded and first.workers == 1 and not self.has_gpu:
            name, self._spare_rank = start_spare_rank(first.cpus, cell.settings.train.engine)
            self._spare = first, name

    def trial_resources(self, trial: Trial) -> TrialResources:
        resources, spare, self._spare = self._trial_resources(trial), self._spare, None
        if spare and resources == spare[0]:
            return replace(resources, spare_rank=spare[1])
        if spare:
            ray.kill(self._spare_rank)
        return resources

    def _trial_resources(self, trial: Trial) -> TrialResources:
        if trial.task:
            return self._task_resources[trial.cell, trial.task]
        resources, cell = self._resources[trial.cell], self._folder.cells[trial.cell]
        if trial.stage != "finetune" or not trial.role:
            return resources
        choice = cell.settings.train.finetune_on
        is_long = cell.references[trial.role].finetune_steps >= LONG_FINETUNE_STEPS
        if choice == "train" or (choice == "auto" and is_long):
            tag = self._memory_tags[trial.id] = 1 + secrets.randbelow(10**7)
            self._issued_tags.add(tag)
            return replace(resources, ray_train_node=ray.util.get_node_ip_address(), memory_tag=tag)
        return resources

    def free_abandoned(self, running: Collection[str]) -> None:
        """Free what Ray Train has reserved for trials that are not `running` any more.

        A run that is killed can leave its placement group until the job ends. Ray Train does not
        name the group, so each run asks for a random few bytes of memory by which to find it.
        """
        in_use = {tag for name, tag in self._memory_tags.items() if name in running}
        ended = self._issued_tags - in_use
        if not ended or time.monotonic() < self._freed_at + _RECOUNT_SECONDS:
            return
        self._freed_at = time.monotonic()
        remove_placement_groups(ended)

    def has_free_slot(self, running: Collection[str]) -> bool:
        """Whether to ask the cluster for another trial now."""
        allocation = self.allocation
        allocation.update(running)
        # A task that waits for resources goes first, or it would lose each freed core to a trial.
        if allocation.must_give_way or any(each.task for each in allocation.waiting.values()):
            return False
        # Among other sweeps, trials that queue would be chosen on stale results.
        may_queue = self._sweep.max_concurrent or self._sweep.settings.autoscaling
        if allocation.is_shared and allocation.waiting and not may_queue:
            return False
        return len(running) < self.slots()

    def trials_at_once(self) -> int:
        """How many trials can be expected to run side by side."""
        if self.allocation.is_short_of_room or self.allocation.must_give_way:
            return max(1, len(self.allocation.holding))
        return self.slots()

    def slots(self) -> int:
        """How many trials to ask the cluster for now.

        On a cluster, `search.max_concurrent` is asked for in full, since the trials that wait are
        what makes an autoscaler add nodes.
        """
        wanted = self._sweep.max_concurrent
        if wanted and not self._embedded:
            return wanted
        if time.monotonic() > self._counted_at + _RECOUNT_SECONDS:
            capacity = Capacity.of_cluster(self._sweep.settings.autoscaling)
            # Never fewer than before, so that lost nodes are still asked for.
            self._slots = max(self._slots, *map(capacity.slots, set(self._resources.values())))
            self._counted_at = time.monotonic()
        return min(self._slots, wanted or self._slots)
