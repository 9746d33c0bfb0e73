"""Telling a stalled attempt from a slow one."""

from dataclasses import dataclass

from trainables.store.trial_folder import TrialFolder

_READS_PER_LIMIT = 4


@dataclass
class StallDetector:
    """An attempt has stalled when its heartbeat file has not changed for `limit` seconds.

    Only this process's clock is used, since the nodes' clocks may differ. The file is read only a
    few times in each `limit`, since it may be on S3.
    """

    trial: TrialFolder
    limit: float
    changed_at: float
    read_at: float = 0.0
    heartbeat: bytes | None = None

    def has_stalled(self, now: float) -> bool:
        if now < max(self.read_at, self.changed_at) + self.limit / _READS_PER_LIMIT:
            return False
        self.read_at, heartbeat = now, self.trial.read_heartbeat()
        if heartbeat != self.heartbeat:
            self.heartbeat, self.changed_at = heartbeat, now
        return now >= self.changed_at + self.limit
