"""Running a campaign on Ray Tune, which places, reuses and watches the actors."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import ray
from ray import tune
from ray.exceptions import RayError
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from sweep_service.scheduling.campaign import Campaign
from sweep_service.scheduling.stalls import StallWatch
from sweep_service.stopping import Stopped, out_of_space, stopping_cleanly
from trainables.failures import failure
from trainables.store.records import Outcome, Trial
from trainables.store.secrets import redacted
from trainables.tune.trainable import SweepTrainable
from trainables.tune.worker_group import Shape

_TUNE_SETTINGS = {
    # The run folder holds the state, so Tune's own logs and snapshots would only cost time.
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # With a custom searcher Tune would keep one trial pending, and an autoscaler see only that.
    "TUNE_MAX_PENDING_TRIALS_PG": "10000",
}
_PATIENCE_SECONDS = 120

# Called several times a second. One raises if the driver must stop.
Checks = Sequence[Callable[[], None]]


class Placement(Protocol):
    def shape(self, trial: Trial) -> Shape: ...

    def slots(self) -> int:
        """How many trials to ask the cluster for now."""


class _Relay:
    def __init__(self, campaign: Campaign) -> None:
        super().__init__()
        self._campaign = campaign

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher and scheduler; the run folder is their state.

    def _is_current(self, trial: Any) -> bool:
        name = trial.config["trial"]
        latest = self._campaign.histories[name].attempts == trial.config["attempt"]
        return latest and name in self._campaign.running


class _Issuer(_Relay, Searcher):
    """Issues a trial only when it can start, so that it is chosen on the latest results."""

    def __init__(self, campaign: Campaign, placement: Placement, placed: set[str]) -> None:
        super().__init__(campaign)
        self._placement, self._placed = placement, placed

    @stopping_cleanly()
    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        campaign = self._campaign
        if len(campaign.running) >= self._placement.slots():
            return None
        # A task that needs more room than a trial would otherwise lose each freed core to one.
        if any(self._is_waiting_task(name) for name in campaign.running):
            return None
        if history := campaign.start_next():
            self._placed.discard(history.trial.id)
            return {
                "folder": campaign.folder.files.url,
                "trial": history.trial.id,
                "attempt": history.attempts,
                "shape": self._placement.shape(history.trial),
            }
        return None if campaign.running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The campaign hears of endings through `_Judge`."""

    def _is_waiting_task(self, name: str) -> bool:
        return bool(self._campaign.histories[name].trial.task) and name not in self._placed


class _Judge(_Relay, FIFOScheduler):
    @stopping_cleanly()
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        report = result["report"]
        failed = isinstance(report, Outcome) and report.state == "failed"
        if failed and report.cause == "disk":
            raise out_of_space(report.reason)
        if failed and report.cause == "changed_input":
            raise Stopped(report.reason.partition(": ")[2])
        # An attempt that was killed for stalling may have had a result on the way.
        killed = not self._is_current(trial)
        goes_on = killed or self._campaign.report(trial.config["trial"], report)
        if goes_on or failed:
            return self.CONTINUE
        others = filter(self._is_current, tune_controller.get_live_trials())
        if any(other.config["shape"].train_from for other in others):
            # Tune would keep this actor for a later trial, while Ray Train waits for its room.
            ray.kill(trial.temporary_state.ray_actor)
            return self.CONTINUE
        return self.STOP

    @stopping_cleanly()
    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if self._is_current(trial):
            trace = redacted(Path(trial.error_file).read_text())
            died = Outcome(
                state="failed", cause="death", reason="its process died", traceback=trace
            )
            self._campaign.report(trial.config["trial"], died)


class _Watchman(_Relay, tune.Callback):
    """Kills attempts that have stalled, and speaks up when none can be placed."""

    def __init__(self, campaign: Campaign, checks: Checks, say: Callable[[str], None]) -> None:
        super().__init__(campaign)
        self._checks, self._say = checks, say
        self._watches: dict[Any, StallWatch] = {}
        self._last_busy: float | None = time.monotonic()
        self.placed: set[str] = set()
        """The trials whose latest attempt has got its resources."""

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        name, campaign = trial.config["trial"], self._campaign
        train = campaign.folder.cells[campaign.histories[name].trial.cell].settings.train
        own = campaign.folder.trial(name)
        self.placed.add(name)
        self._watches[trial] = StallWatch(own, 60 * train.stall_minutes, time.monotonic())

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        if watch := self._watches.get(trial):
            watch.changed = time.monotonic()

    @stopping_cleanly()
    def on_step_begin(self, **_: Any) -> None:
        for check in self._checks:
            check()
        now = time.monotonic()
        self._watches = {t: watch for t, watch in self._watches.items() if self._is_current(t)}
        for trial, watch in self._watches.items():
            if watch.has_stalled(now):
                ray.kill(trial.temporary_state.ray_actor)  # Its ranks end with their owner.
                reason = f"no sign of progress for train.stall_minutes ({watch.limit / 60:g})"
                stalled = Outcome(state="failed", cause="stall", reason=reason)
                self._campaign.report(trial.config["trial"], stalled)
        if self._watches:
            self._last_busy = now
        elif self._last_busy and now > self._last_busy + _PATIENCE_SECONDS:
            self._last_busy = None
            self._say("Waiting for the cluster to have room for a trial; see `ray status`.")


def tune_campaign(
    campaign: Campaign,
    placement: Placement,
    checks: Checks,
    say: Callable[[str], None],
    trainable: type = SweepTrainable,
) -> None:
    """Run until the campaign has nothing left."""
    os.environ.update(_TUNE_SETTINGS)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    while True:
        try:
            return _fit(campaign, placement, _Watchman(campaign, checks, say), trainable)
        # Tune gives up on faults that it does not know, such as Ray's memory monitor killing a
        # trainable. That counts against every running attempt, which bounds this loop.
        except RuntimeError as error:
            if not (isinstance(error.__cause__, RayError) and campaign.running):
                raise
            for name in sorted(campaign.running):
                campaign.report(name, failure(error).model_copy(update={"cause": "death"}))


def _fit(campaign: Campaign, placement: Placement, watchman: _Watchman, trainable: type) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_Issuer(campaign, placement, watchman.placed),
                scheduler=_Judge(campaign),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[watchman],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
