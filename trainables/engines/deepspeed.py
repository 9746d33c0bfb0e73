"""The DeepSpeed engine at ZeRO stage 0.

Weights stay in float32 under autocast: DeepSpeed's own bf16 mode wraps the optimizer, and
above stage 0 flattens its matrices.
"""

import logging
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
            optimizer=self._optimizer_for_deepspeed(recipe),
            dist_init_required=False,
            config=self._config(),
        )
        # One rank has nothing to reduce, yet would copy every gradient twice.
        deepspeed_compat.set_allreduce(self._engine, world.size > 1 or train.zero_stage > 0)

    def close(self) -> None:
        self._engine.destroy()
        # DeepSpeed's objects form cycles, which would keep the state through many more trials.
        local_optimizer(self.optimizer).state.clear()
        super().close()

    def _optimizer_for_deepspeed(self, recipe: Recipe) -> torch.optim.Optimizer:
        return self.optimizer

    def _config(self) -> dict[str, Any]:
        # At stage 0 DeepSpeed's clipping perturbs Muon and SOAP, so torch's is used.
        return {"train_micro_batch_size_per_gpu": 1, "gradient_clipping": 0.0}

    def _backward(self, losses: Sequence[MicroBatchLoss]) -> None:
        if not self._train.zero_stage:
            self._gradients()
        for number, compute_loss in enumerate(losses, 1):
            self._engine.set_gradient_accumulation_boundary(number == len(losses))
            loss = self._engine(compute_loss)
            # DeepSpeed averages over ranks, but the losses must add up.
            self._engine.backward(loss * self._world.size)

    def _update(self) -> float:
        norm = self._clip()
        self._engine.step()
        return norm
