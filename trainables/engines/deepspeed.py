"""The DeepSpeed engine.

Weights stay in float32 under autocast: DeepSpeed's own bf16 mode wraps the optimizer, and
above stage 0 flattens its matrices.
"""

import gc
import logging
import math
import os
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from search_spaces.schema.train import Train
from trainables.distributed import World
from trainables.engines import deepspeed_compat
from trainables.engines.base import Engine, MicroBatchLoss
from trainables.engines.deepspeed_compat import deepspeed
from trainables.errors import Diverged
from trainables.modeling.language_model import LanguageModel
from trainables.optim.routing import Recipe
from trainables.optim.torch_compat import local_optimizer

deepspeed_compat.disable_shared_memory_comm()
deepspeed.utils.logger.setLevel(logging.ERROR)


class _LossModule(nn.Module):
    """Lets a loss call the model however it likes, inside DeepSpeed's forward."""

    def __init__(self, model: LanguageModel) -> None:
        super().__init__()
        self.model, self._autocast = model.module, model.autocast

    def forward(self, compute_loss: MicroBatchLoss) -> Tensor:
        # In here, because on CUDA DeepSpeed switches off an autocast that surrounds its forward.
        with self._autocast():
            return compute_loss()


class DeepSpeedEngine(Engine):
    """Stage 0: DeepSpeed reduces the gradients, and the optimizer sees whole matrices."""

    def __init__(self, model: LanguageModel, recipe: Recipe, train: Train, world: World) -> None:
        super().__init__(model, recipe, train, world)
        if not dist.is_initialized():
            backend = "nccl" if model.device.type == "cuda" else "gloo"
            dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
        # A rank sees only its own GPU.
        os.environ["LOCAL_RANK"] = "0"
        self._engine, *_ = deepspeed.initialize(
            model=_LossModule(model),
            optimizer=self.optimizer,
            dist_init_required=False,
            config={
                "train_micro_batch_size_per_gpu": 1,
                "zero_optimization": {"stage": train.zero_stage},
                "zero_allow_untested_optimizer": True,
                # At stage 0 its clipping perturbs Muon and SOAP, so torch's is used.
                "gradient_clipping": (train.max_grad_norm or 0.0) if train.zero_stage else 0.0,
            },
        )
        # One rank has nothing to reduce, yet would copy every gradient twice.
        deepspeed_compat.set_allreduce(self._engine, world.size > 1 or train.zero_stage > 0)

    def close(self) -> None:
        self._engine.destroy()
        # DeepSpeed's objects form cycles, which would keep the state through many more trials.
        local_optimizer(self.optimizer).state.clear()
        super().close()

    def _backward(self, losses: Sequence[MicroBatchLoss]) -> None:
        for number, compute_loss in enumerate(losses, 1):
            self._engine.set_gradient_accumulation_boundary(number == len(losses))
            loss = self._engine(compute_loss)
            # DeepSpeed averages over ranks, but the losses must add up.
            self._engine.backward(loss * self._world.size)

    def _update(self) -> float:
        norm = self._clip()
        self._engine.step()
        return norm


class ZeroEngine(DeepSpeedEngine):
    """Stages 1 to 3, where the optimizer sees only this rank's slice of each flattened group."""

    def __init__(self, model: LanguageModel, recipe: Recipe, train: Train, world: World) -> None:
        super().__init__(model, recipe, train, world)
        model.partitioned = train.zero_stage == 3

    def close(self) -> None:
        super().close()
        del self._engine, self.optimizer
        gc.collect()  # Frees the flat copies of the weights.

    def state_dict(self) -> dict[str, Any]:
        return {"slices": [dict(self.optimizer.state[flat]) for flat in self._slices]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for flat, saved in zip(self._slices, state["slices"], strict=True):
            self.optimizer.state[flat] = {
                key: value.to(flat.device) if isinstance(value, Tensor) else value
                for key, value in saved.items()
            }

    @property
    def _slices(self) -> list[Tensor]:
        return deepspeed_compat.flat_partitions(self._engine, self._train.zero_stage)

    def _build_optimizer(self, recipe: Recipe) -> torch.optim.Optimizer:
        return recipe.build()

    def _update(self) -> float:
        self._engine.step()
        norm = float(self._engine.get_global_grad_norm())
        # DeepSpeed reports a norm that is not finite as −1.
        if norm < 0 or not math.isfinite(norm):
            raise Diverged("the gradient's norm is not finite")
        return norm

    def _gather(self, parameter: Tensor) -> Tensor:
        with deepspeed.zero.GatheredParameters([parameter]):
            return parameter.detach().to("cpu", copy=True)
