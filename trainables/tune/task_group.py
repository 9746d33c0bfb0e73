"""A downstream task: a Ray task, in its trial's placement group."""

from collections.abc import Iterator

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from trainables.store.records import Step
from trainables.store.trial_log import TrialLog
from trainables.tune.output import copying_output
from trainables.tune.rank import open_run_folder, prepare_process, reporting_failure
from trainables.tune.worker_group import TrialResources


class TaskGroup:
    """Nothing prunes a task, so it runs freely, and its steps are streamed back."""

    def __init__(self, resources: TrialResources, url: str, trial_id: str, attempt: int) -> None:
        strategy = PlacementGroupSchedulingStrategy(ray.util.get_current_placement_group())
        # The trial holds the cores, and an idle rank may hold them within it. The driver retries.
        task = ray.remote(num_cpus=0, num_gpus=resources.gpus, max_retries=0)(_steps)
        task = task.options(scheduling_strategy=strategy)
        self._steps = task.remote(resources, url, trial_id, attempt)

    def step(self) -> Step:
        step = ray.get(next(self._steps))
        if step.last:
            ray.get(self._steps.completed())  # The next trial must not find the GPU taken.
        return step

    def close(self) -> None:
        if not self._steps.is_finished():
            ray.cancel(self._steps, force=True)


def _steps(resources: TrialResources, url: str, trial_id: str, attempt: int) -> Iterator[Step]:
    with reporting_failure():
        from trainables.runtime.task_run import TaskRun

        device = prepare_process(resources.cpus, resources.gpus > 0)
        folder = open_run_folder(url)
        with copying_output(TrialLog(folder.files, trial_id, attempt, 0)):
            yield from TaskRun(folder, trial_id, attempt, device).steps()
