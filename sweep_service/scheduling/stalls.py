"""Telling a stalled attempt from a slow one."""

from dataclasses import dataclass

from trainables.store.trial_folder import TrialFolder

_LOOKS = 4


@dataclass
class StallWatch:
    """An attempt has stalled when its pulse has not changed for `limit` seconds.

    Only this process's clock is read, and the folder only a few times in each `limit`.
    """

    trial: TrialFolder
    limit: float
    changed: float
    looked: float = 0.0
    pulse: bytes | None = None

    def has_stalled(self, now: float) -> bool:
        if now < max(self.looked, self.changed) + self.limit / _LOOKS:
            return False
        self.looked, pulse = now, self.trial.pulse()
        if pulse != self.pulse:
            self.pulse, self.changed = pulse, now
        return now >= self.changed + self.limit
