"""`scripted_sweeps.py ADDRESS FOLDER NAME…` runs sweeps on a cluster, one after the other.

The scheduling, Tune and the placement groups are the real ones. No trial loads a model.
"""

import sys
import time
from pathlib import Path

_RELEARNING = {"downstream": ["relearning"]}
# Each one's rates, the GPUs of a trial, its `sharing.wait_minutes`, and its tasks.
SWEEPS = {
    "endless": (500, 1, 1000, {}),
    "small": (2, 1, 1000, {}),
    "impatient": (2, 2, 1000, {}),
    "wide": (2, 2, 0.01, _RELEARNING),
}


def run(name, path):
    from search_spaces.loading.cells import Sweep
    from search_spaces.schema.sweep import SweepSettings
    from sweep_service.cluster.placement import Placement
    from sweep_service.scheduling import ray_tune
    from sweep_service.scheduling.sweep_state import SweepState
    from tests.support.scripted_trials import cell_of, folder_of
    from trainables.store.folder import RunFolder
    from trainables.store.records import Step, TaskRecord

    class Scripted(ray_tune.SweepTrainable):
        def _step(self, resources):
            time.sleep(1)
            step = Step(done=1, last=True, metrics={"agg": 0.5})
            return RunFolder(self.config["folder"]).trial(self.config["trial"]).add_step(step)

    rates, workers, minutes, tasks = SWEEPS[name]
    search = {"lr": [1e-5 * (1 + number) for number in range(rates)], "pruning": "none"}
    cell = cell_of(total=1, settings={"train": {"workers": workers}} | tasks, **search)
    records = {task: TaskRecord(key=task, total=1, unit="point") for task in cell.settings.tasks}
    folder = folder_of(path, cell := cell.model_copy(update={"tasks": records}))
    sweep = Sweep(SweepSettings(sharing={"wait_minutes": minutes}), (cell,), {})
    real, ray_tune.SweepTrainable = ray_tune.SweepTrainable, Scripted
    state, placement = SweepState(folder), Placement(sweep, folder, embedded=False)

    def give_up_waiting():
        if name == "impatient" and placement.allocation.is_short_of_room:
            state.end_on_budget("its budget")

    ray_tune.run_with_tune(state, placement, [give_up_waiting], print)
    ray_tune.SweepTrainable = real


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[2])
    from sweep_service.cluster.connection import ray_session
    from sweep_service.cluster.jobs import job_metadata

    address, root, *names = sys.argv[1:]
    with ray_session(address, job_metadata(names[0], root)):
        for name in names:
            run(name, Path(root, name))
