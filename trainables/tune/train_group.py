"""The ranks of a long reference fine-tune, which Ray Train places and watches."""

import os
import tempfile
import threading
from pathlib import Path

import ray.train
from ray.train.collective import broadcast_from_rank_zero

from trainables.runtime.failures import AttemptEnded, error_outcome
from trainables.store.folder import RunFolder
from trainables.store.records import Outcome, Step
from trainables.tune.rank import Rank
from trainables.tune.ray_compat import DataParallelTrainer, worker_errors
from trainables.tune.worker_group import TrialResources


class _PlacementCallback(ray.train.UserCallback):
    """Touches a file once the ranks are running.

    It runs in Ray Train's controller, which shares the trainable's node.
    """

    def __init__(self, flag: Path) -> None:
        self.flag = flag

    def after_report(self, *_: object, **__: object) -> None:
        self.flag.touch()


class TrainGroup:
    """Nothing prunes a fine-tune, so it runs freely, and its steps are read from the folder."""

    def __init__(self, resources: TrialResources) -> None:
        self._resources, self._scratch = resources, tempfile.TemporaryDirectory()

    def begin(self, url: str, trial_id: str, attempt: int) -> None:
        resources, scratch = self._resources, self._scratch.name
        self._store = RunFolder(url).trial(trial_id)
        self._done = self._store.history().done
        self._outcome: Outcome | None = None
        self._placed = _PlacementCallback(Path(scratch, f"{trial_id}.placed"))
        # Plug-ins get the same working directory as under Tune.
        os.environ["RAY_CHDIR_TO_TRIAL_DIR"] = "0"
        trainer = DataParallelTrainer(
            lambda: _train(resources, f"{scratch}/{trial_id}.store", url, trial_id, attempt),
            scaling_config=ray.train.ScalingConfig(
                num_workers=resources.workers,
                use_gpu=resources.gpus > 0,
                resources_per_worker=resources.bundle | {"memory": resources.memory_tag},
            ),
            run_config=ray.train.RunConfig(
                name=trial_id, storage_path=scratch, callbacks=[self._placed]
            ),
        )
        self._fitting = threading.Thread(target=self._fit, args=(trainer,), daemon=True)
        self._fitting.start()

    def step(self) -> Step:
        while True:
            ended = not self._fitting.is_alive()
            step = self._store.step(self._done + 1)
            # The last waits until the ranks have given their resources back.
            if step and (ended or not step.last):
                self._done += 1
                return step
            if ended:
                raise AttemptEnded(
                    self._outcome or error_outcome(RuntimeError("Ray Train ended early"))
                )
            if not self._placed.flag.exists():
                self._store.write_heartbeat()  # Waiting for the cluster to have room is no stall.
            self._fitting.join(timeout=2)

    def close(self) -> None:
        """The ranks end with the trainable's process, which owns them."""
        self._scratch.cleanup()

    def _fit(self, trainer: DataParallelTrainer) -> None:
        try:
            trainer.fit()
        except Exception as error:
            ended = (cause for cause in worker_errors(error) if isinstance(cause, AttemptEnded))
            self._outcome = error_outcome(next(ended, error), "death")


def _train(resources: TrialResources, file: str, url: str, trial_id: str, attempt: int) -> None:
    ray.train.report({})
    number = ray.train.get_context().get_world_rank()
    rank = Rank(number, resources.workers, resources.cpus, resources.gpus > 0)
    rank.join(broadcast_from_rank_zero(None if number else rank.rendezvous(file)))
    rank.begin(url, trial_id, attempt)
    while not (step := rank.step()).last:
        ray.train.report(step.logged)
