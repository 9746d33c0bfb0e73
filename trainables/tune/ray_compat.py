"""Every use in this package of what Ray does not promise to keep. A test pins each."""

# Ray Train v2's base trainer is a developer API, with no public import path. Its public subclass
# TorchTrainer will not do: its rendezvous listens on every interface, and a rank's does not.
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

__all__ = ["DataParallelTrainer", "worker_errors"]


def worker_errors(error: Exception) -> list[Exception]:
    """What the workers raised, if that is why `fit` raised `error`. Ray calls this API alpha."""
    return list(getattr(error, "worker_failures", {}).values())
