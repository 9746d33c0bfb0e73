"""Every use of DeepSpeed's internals. Its test fails when one of them changes."""

import sys
import warnings
from typing import Any

# DeepSpeed's autotuner imports MLflow if it can, which would add seconds to every rank's start.
# None in `sys.modules` makes that import fail, and the autotuner then does without.
sys.modules.setdefault("mlflow", None)  # type: ignore[arg-type]
try:
    import deepspeed
finally:
    if sys.modules["mlflow"] is None:
        del sys.modules["mlflow"]

# ZeRO 3 calls these for every tensor, and each call would put a warning in the trial's log.
warnings.filterwarnings("ignore", r"`torch\.distributed\.\w+_tensor` is deprecated", FutureWarning)


def disable_shared_memory_comm() -> None:
    """Otherwise the first CPU run spends minutes compiling a shared-memory all-reduce."""
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False


def set_allreduce(engine: Any, enabled: bool) -> None:
    engine.enable_backward_allreduce = enabled


def whole_gradient(parameter: Any) -> Any:
    """The gradient over all ranks, between backward and step. Every rank must call this.

    `safe_get_full_grad` would not do below stage 3: where a rank still has a `.grad`, it returns
    that, of which only the rank's own slice is reduced, and leaves the others waiting.
    """
    if hasattr(parameter, "ds_id"):
        return parameter._z3_optimizer.get_fp32_grad_for_param(parameter)
    return parameter.get_full_hp_grad()


def set_weight(parameter: Any, value: Any, rank: int) -> None:
    """Write this rank's slice of the whole `value` into the weights that DeepSpeed steps.

    At stage 3, `safe_set_full_fp32_param` fails on a tensor that the ranks do not divide evenly.
    """
    if not hasattr(parameter, "ds_id"):
        deepspeed.utils.safe_set_full_fp32_param(parameter, value)
        return
    shard = deepspeed.utils.safe_get_local_fp32_param(parameter).detach().clone()
    part = value.flatten()[rank * len(shard) : (rank + 1) * len(shard)]
    shard[: len(part)] = part
    deepspeed.utils.safe_set_local_fp32_param(parameter, shard)


def flat_partitions(engine: Any, zero_stage: int) -> list[Any]:
    """The tensors that the optimizer steps under ZeRO: this rank's slice of each group."""
    if zero_stage == 3:
        return engine.optimizer.fp32_partitioned_groups_flat
    return engine.optimizer.single_partition_of_fp32_groups
