"""Running a sweep's trials on Ray Tune.

`SweepState` makes every decision. Tune only places the trials' actors, reuses them, and reports
their results and deaths. One Tune trial is one attempt at one of the sweep's trials.
"""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ray import tune
from ray.exceptions import RayError
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from sweep_service.cluster.placement import Placement
from sweep_service.cluster.ray_compat import free_idle_actors, kill_trial_actor, live_trials
from sweep_service.scheduling.stalls import StallDetector
from sweep_service.scheduling.sweep_state import SweepState
from sweep_service.stopping import Stopped, out_of_space, stop_on_os_error
from trainables.runtime.failures import error_outcome
from trainables.store.records import Outcome
from trainables.store.redaction.secrets import redact
from trainables.tune.trainable import SweepTrainable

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
_WAITING_NOTICE_SECONDS = 120
_IDLE_POLL_SECONDS = 0.5

# Called several times a second. One raises if the driver must stop.
StopChecks = Sequence[Callable[[], None]]
Log = Callable[[str], None]


class _Withdrawn(Exception):
    """Ends a Tuner whose only trials wait for resources, and are not wanted any more."""


class _TuneHook:
    """What the searcher, the scheduler and the callback have in common."""

    def __init__(self, state: SweepState, placement: Placement) -> None:
        super().__init__()
        self._state, self._placement = state, placement

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher and scheduler; the run folder is their state.

    def _is_current(self, trial: Any) -> bool:
        """Whether a Tune trial is the latest attempt of a trial that still counts as running."""
        name = trial.config["trial"]
        latest = self._state.histories[name].attempts == trial.config["attempt"]
        return latest and name in self._state.running


class SweepSearcher(_TuneHook, Searcher):
    """Issues a trial only when it can start, so that it is chosen on the latest results."""

    gave_way = False
    """Whether it ended its Tuner only to leave the cluster to another sweep."""

    @stop_on_os_error()
    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        state = self._state
        if not self._placement.has_free_slot(state.running):
            # With no trial at all, Tune would wait in a loop that keeps its idle actors.
            self.gave_way = not state.running and state.can_start_next()
        elif history := state.start_next():
            resources = self._placement.trial_resources(history.trial)
            self._placement.allocation.ask(history.trial.id, resources)
            return {
                "folder": state.folder.files.url,
                "trial": history.trial.id,
                "attempt": history.attempts,
                "resources": resources,
            }
        return None if state.running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`SweepScheduler` has already told the state."""


class SweepScheduler(_TuneHook, FIFOScheduler):
    """Passes each result to the state, and stops the trial if the state says so."""

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """Tune calls this after asking for new trials, and before it gives them idle actors."""
        allocation = self._placement.allocation
        if allocation.must_give_way or (allocation.others_wait and not allocation.waiting):
            free_idle_actors(tune_controller)
        return super().choose_trial_to_run(tune_controller)

    @stop_on_os_error()
    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        report = result["report"]
        failed = isinstance(report, Outcome) and report.state == "failed"
        if failed and report.cause == "disk":
            raise out_of_space(report.reason)
        if failed and report.cause == "changed_input":
            raise Stopped(report.reason.partition(": ")[2])
        # An attempt that was killed for stalling may have had a result on the way.
        killed = not self._is_current(trial)
        goes_on = killed or self._state.report(trial.config["trial"], report)
        if goes_on or failed:
            return self.CONTINUE
        others = filter(self._is_current, live_trials(tune_controller))
        if any(other.config["resources"].ray_train_node for other in others):
            # Tune would keep this actor for reuse, while Ray Train waits for its resources.
            kill_trial_actor(trial)
            return self.CONTINUE
        return self.STOP

    @stop_on_os_error()
    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if self._is_current(trial):
            trace, reason = redact(Path(trial.error_file).read_text()), "its process died"
            died = Outcome(state="failed", cause="death", reason=reason, traceback=trace)
            self._state.report(trial.config["trial"], died)


class StallCallback(_TuneHook, tune.Callback):
    """Kills stalled attempts, and tells the user when none can be placed.

    At each turn of Tune's loop it also calls `_look_around`.
    """

    def __init__(
        self, state: SweepState, placement: Placement, checks: StopChecks, log: Log
    ) -> None:
        super().__init__(state, placement)
        self._stop_checks, self._log = checks, log
        self._detectors: dict[Any, StallDetector] = {}
        self._last_busy: float | None = time.monotonic()

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        name, folder = trial.config["trial"], self._state.folder
        cell = folder.cells[self._state.histories[name].trial.cell]
        limit = 60 * cell.settings.train.stall_minutes
        self._placement.allocation.note_start(name)
        self._detectors[trial] = StallDetector(folder.trial(name), limit, time.monotonic())

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        if detector := self._detectors.get(trial):
            detector.changed_at = time.monotonic()

    @stop_on_os_error()
    def on_step_begin(self, **_: Any) -> None:
        state, waiting = self._state, self._placement.allocation.waiting.keys()
        if state.running and state.running <= state.pausing.keys() & waiting:
            raise _Withdrawn
        _look_around(state, self._placement, self._stop_checks)
        now = time.monotonic()
        self._detectors = {t: d for t, d in self._detectors.items() if self._is_current(t)}
        for trial, detector in self._detectors.items():
            if detector.has_stalled(now):
                kill_trial_actor(trial)
                reason = f"no sign of progress for train.stall_minutes ({detector.limit / 60:g})"
                stalled = Outcome(state="failed", cause="stall", reason=reason)
                self._state.report(trial.config["trial"], stalled)
        if self._detectors:
            self._last_busy = now
        elif self._last_busy and now > self._last_busy + _WAITING_NOTICE_SECONDS:
            self._last_busy = None
            self._log("Waiting for the cluster to have room for a trial; see `ray status`.")


def run_with_tune(state: SweepState, placement: Placement, checks: StopChecks, log: Log) -> None:
    """Run trials until the sweep has none left."""
    os.environ.update(_TUNE_SETTINGS)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    try:
        while True:
            _wait_for_turn(state, placement, checks, log)
            if _run_tuner(state, placement, StallCallback(state, placement, checks, log)):
                return
    finally:
        with suppress(Exception):  # The cluster may be gone, and a claim that stays behind lapses.
            placement.allocation.leave()


def _look_around(state: SweepState, placement: Placement, checks: StopChecks) -> None:
    """Renew the sweep's claim on the cluster, run the checks, and free abandoned resources."""
    placement.allocation.update(state.running)
    for check in checks:
        check()
    placement.free_abandoned(state.running)


def _wait_for_turn(state: SweepState, placement: Placement, checks: StopChecks, log: Log) -> None:
    _look_around(state, placement, checks)
    if placement.allocation.must_give_way and state.can_start_next():
        log("Another sweep has waited for the cluster, and has its turn.")
    while placement.allocation.must_give_way and state.can_start_next():
        time.sleep(_IDLE_POLL_SECONDS)
        _look_around(state, placement, checks)


def _run_tuner(state: SweepState, placement: Placement, stalls: StallCallback) -> bool:
    """Return whether the sweep has nothing more to run."""
    searcher = SweepSearcher(state, placement)
    try:
        _fit(searcher, SweepScheduler(state, placement), stalls)
        return not searcher.gave_way
    except _Withdrawn:
        for name, reason in list(state.pausing.items()):
            state.report(name, Outcome(state="paused", reason=reason))
    # Tune gives up on faults that it does not know, such as Ray's memory monitor killing a
    # trainable. That counts against every running attempt, which bounds this loop.
    except RuntimeError as error:
        if not (isinstance(error.__cause__, RayError) and state.running):
            raise
        for name in sorted(state.running):
            state.report(name, error_outcome(error).model_copy(update={"cause": "death"}))
    return False


def _fit(searcher: SweepSearcher, scheduler: SweepScheduler, stalls: StallCallback) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tune.Tuner(
            SweepTrainable,
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=scheduler,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[stalls],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
