"""Running a campaign on Ray Tune, which places, reuses and watches the actors."""

import logging
import os
import tempfile
from collections.abc import Mapping
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from sweep_service.scheduling.campaign import Campaign
from trainables.store.records import Outcome
from trainables.tune.trainable import SweepTrainable
from trainables.tune.worker_group import Shape

# The run folder holds the state, so Tune's own logs and snapshots would only cost time.
_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
}


class _Issuer(Searcher):
    """Issues a trial only when it can start, so that it is chosen on the latest results."""

    def __init__(self, campaign: Campaign, shapes: Mapping[str, Shape], slots: int) -> None:
        super().__init__()
        self._campaign, self._shapes, self._slots = campaign, shapes, slots

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        campaign = self._campaign
        if len(campaign.running) >= self._slots:
            return None
        if history := campaign.start_next():
            return {
                "folder": campaign.folder.files.url,
                "trial": history.trial.id,
                "attempt": history.attempts,
                "shape": self._shapes[history.trial.cell],
            }
        return None if campaign.running else Searcher.FINISHED

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The campaign hears of endings through `_Judge`."""

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher and scheduler; the run folder is their state.


class _Judge(FIFOScheduler):
    def __init__(self, campaign: Campaign) -> None:
        super().__init__()
        self._campaign = campaign

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = self._campaign.report(trial.config["trial"], result["report"])
        return self.CONTINUE if goes_on else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if trial.config["trial"] in self._campaign.running:
            died = Outcome(
                state="failed", reason="its process died", traceback=str(trial.get_error())
            )
            self._campaign.report(trial.config["trial"], died)

    def __getstate__(self) -> dict[str, Any]:
        return {}


def tune_campaign(
    campaign: Campaign, shapes: Mapping[str, Shape], slots: int, trainable: type = SweepTrainable
) -> None:
    """Run until the campaign has nothing left, `slots` trials at a time."""
    os.environ.update(_TUNE_SETTINGS, TUNE_MAX_PENDING_TRIALS_PG=str(slots))
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as scratch:
        tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_Issuer(campaign, shapes, slots),
                scheduler=_Judge(campaign),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
