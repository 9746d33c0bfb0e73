"""A rank that starts before its trial, so that it imports torch while the driver does.

It is outside the trial's placement group, which still holds a core for it. So it suits only a lone
rank on the CPU of the driver's own machine: a GPU must be assigned by Ray.
"""

import importlib
import os
import threading
import uuid
from contextlib import suppress
from typing import Any

import psutil
import ray

from trainables.tune.rank import Rank, lasting_imports


class SpareRank(Rank):
    def preload(self, engine: str) -> None:
        os.environ["DS_ACCELERATOR"] = "cpu"
        with lasting_imports():
            importlib.import_module("trainables.runtime.trial_run")
            if engine == "deepspeed":  # It asks for the CPU's features, which takes over a second.
                importlib.import_module("trainables.engines.deepspeed")

    def follow(self, trainable_pid: int) -> None:
        """End with the trainable, as the ranks that it starts itself do."""
        trainable = psutil.Process(trainable_pid)

        def watch() -> None:
            with suppress(psutil.NoSuchProcess):
                while trainable.status() != psutil.STATUS_ZOMBIE:
                    with suppress(psutil.TimeoutExpired):
                        trainable.wait(0.2)
            os._exit(0)

        threading.Thread(target=watch, daemon=True).start()


def start_spare_rank(cpus: int, engine: str) -> tuple[str, Any]:
    """In the driver. Returns its name, and a handle that must be kept for it to live."""
    name = f"spare-rank-{uuid.uuid4().hex}"
    actor: Any = ray.remote(num_cpus=0)(SpareRank)
    rank = actor.options(name=name).remote(0, 1, cpus, False)
    rank.preload.remote(engine)
    return name, rank


def adopt_spare_rank(name: str) -> Any | None:
    """In the one trainable that was given its name. None if it has died."""
    with suppress(ValueError, ray.exceptions.RayError):
        rank = ray.get_actor(name)
        ray.get(rank.follow.remote(os.getpid()))
        return rank
    return None
