"""Every use of DeepSpeed's internals. Its test fails when one of them changes."""

import sys
from typing import Any

# DeepSpeed's autotuner imports MLflow if it can, which would add seconds to every rank's start.
# None in `sys.modules` makes that import fail, and the autotuner then does without.
sys.modules.setdefault("mlflow", None)  # type: ignore[arg-type]
try:
    import deepspeed
finally:
    if sys.modules["mlflow"] is None:
        del sys.modules["mlflow"]


def disable_shared_memory_comm() -> None:
    """Otherwise the first CPU run spends minutes compiling a shared-memory all-reduce."""
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def set_allreduce(engine: Any, enabled: bool) -> None:
    engine.enable_backward_allreduce = enabled


def flat_partitions(engine: Any, zero_stage: int) -> list[Any]:
    """The tensors that the optimizer steps under ZeRO: this rank's slice of each group."""
    if zero_stage == 3:
        return engine.optimizer.fp32_partitioned_groups_flat
    return engine.optimizer.single_partition_of_fp32_groups
