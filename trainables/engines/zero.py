"""DeepSpeed's ZeRO stages 1 to 3, for an optimizer that works entry by entry."""

import gc
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from search_spaces.schema.train import Train
from trainables.distributed import World
from trainables.engines import deepspeed_compat
from trainables.engines.deepspeed import DeepSpeedEngine
from trainables.engines.gathering import GatheredWeights
from trainables.errors import Diverged
from trainables.modeling.language_model import LanguageModel
from trainables.optim.routing import Recipe


class ZeroEngine(DeepSpeedEngine):
    """The optimizer sees only this rank's slice of each flattened group of parameters."""

    def __init__(self, model: LanguageModel, recipe: Recipe, train: Train, world: World) -> None:
        super().__init__(model, recipe, train, world)
        model.partitioned = train.zero_stage == 3

    def close(self) -> None:
        super().close()
        del self._engine, self.optimizer
        gc.collect()  # Frees the flat copies of the weights.

    def weights(self) -> Mapping[str, Tensor]:
        if not self._model.partitioned:
            return super().weights()
        named = self._model.module.named_parameters()
        return GatheredWeights({name: weight for name, weight in named if weight.requires_grad})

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

    def _config(self) -> dict[str, Any]:
        train = self._train
        offload = {"offload_optimizer": {"device": "cpu"}} if train.offload else {}
        return super()._config() | {
            "zero_optimization": {"stage": train.zero_stage, **offload},
            "zero_allow_untested_optimizer": True,
            "zero_force_ds_cpu_optimizer": False,
            "gradient_clipping": train.max_grad_norm or 0.0,
        }

    def _update(self) -> float:
        self._engine.step()
        norm = float(self._engine.get_global_grad_norm())
        # DeepSpeed reports a norm that is not finite as −1.
        if norm < 0 or not math.isfinite(norm):
            raise Diverged("the gradient's norm is not finite")
        return norm
