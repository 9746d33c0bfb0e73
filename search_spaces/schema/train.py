"""The `train` section."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from search_spaces.schema.settings import Many, OneOrMore, Settings


class Lora(Settings):
    rank: PositiveInt = 8
    """The rank of the LoRA adapter."""
    alpha: PositiveFloat = 16.0
    """The adapter's output is scaled by `alpha` / `rank`."""
    targets: Many[str] | None = None
    """Names of the modules to adapt, such as `q_proj`; every linear layer but the head if unset."""


class Hardware(Settings):
    """Settings that change speed and memory. They change the result only by rounding."""

    workers: PositiveInt = 1
    """The processes (ranks) that train one trial together."""
    cpus_per_worker: PositiveInt = 1
    """The cores, and so the torch threads, of each worker."""
    gpus_per_worker: Annotated[float, Field(ge=0.01, le=1)] = 1.0
    """Each worker's share of a GPU. Below 1, trials share a GPU, and nothing keeps a trial within
    its share of the memory."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where trials run. `auto` takes GPUs if the cluster has any."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 on CUDA and fp32 on CPU. Under bf16, float32 weights train under autocast,
    and are rounded to bfloat16 to be scored and exported. A LoRA adapter is scored in float32."""
    micro_batch_size: PositiveInt | None = None
    """The most forget rows, and as many retain rows, that a worker takes at once. Gradients are
    accumulated up to `batch_size`."""
    gradient_checkpointing: bool = False
    """Compute activations again in the backward pass, to save memory."""
    engine: Literal["deepspeed", "torch"] = "deepspeed"
    """The library that runs the backward pass, averages the gradients and takes the step."""
    zero_stage: Annotated[int, Field(ge=0, le=3)] = 0
    """DeepSpeed's ZeRO stage. Workers share out the optimizer's state at any stage, the gradients
    from 2, and the weights at 3."""
    offload: bool = False
    """Keep the optimizer's state and the master weights in host memory, and update them there. It
    needs a `zero_stage` of 1 or more."""
    checkpoint_minutes: NonNegativeFloat = 10.0
    """A trial saves a checkpoint at the first end of an epoch after this many minutes. At 0 it
    saves after every epoch."""
    retries: NonNegativeInt = 3
    """How often a failed trial is tried again. The count starts over when the trial gets further
    than before."""
    stall_minutes: PositiveFloat = 30.0
    """An attempt fails if its workers start no forward pass and end no epoch for this many
    minutes."""
    max_minutes: PositiveFloat | None = None
    """After this many minutes a trial saves a checkpoint, and pauses until the sweep is resumed."""
    finetune_on: Literal["auto", "tune", "train"] = "auto"
    """Whether Ray Tune or Ray Train fine-tunes Original and Retrain. `auto` takes Ray Train for 500
    steps or more."""

    def wants_gpu(self, gpus_exist: bool) -> bool:
        return self.device == "cuda" or (self.device == "auto" and gpus_exist)

    def uses_bf16(self, on_gpu: bool) -> bool:
        return self.precision == "bf16" or (self.precision == "auto" and on_gpu)

    @model_validator(mode="after")
    def _zero_needs_deepspeed(self) -> Self:
        if self.zero_stage and self.engine != "deepspeed":
            raise ValueError("zero_stage needs `engine: deepspeed`")
        if self.offload and not self.zero_stage:
            raise ValueError("offload needs a `zero_stage` of 1 or more; 3 saves the most")
        return self

    @model_validator(mode="after")
    def _ranks_have_their_own_gpus(self) -> Self:
        if self.workers > 1 and self.gpus_per_worker < 1:
            raise ValueError("NCCL cannot put two ranks on one GPU; a fraction needs `workers: 1`")
        return self


class Train(Hardware):
    """How each trial trains. Its learning rate comes from `search`."""

    may_change_on_resume = Hardware.model_fields.keys() - {"precision"}

    epochs: PositiveInt = 10
    """Passes over the forget rows, or over the rows to learn."""
    batch_size: PositiveInt = 32
    """Forget rows in one optimizer step, over all workers. Each is paired with a retain row."""
    warmup_epochs: NonNegativeFloat = 1.0
    """The learning rate rises linearly to its peak over this many epochs."""
    schedule: Literal["linear", "constant"] = "linear"
    """Whether the learning rate falls linearly after the warm-up, or stays constant."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled weight decay, as in AdamW. Biases and norms get none."""
    max_grad_norm: PositiveFloat | None = 1.0
    """The gradient's norm is clipped to this. Null switches clipping off."""
    weights: OneOrMore[str] | None = None
    """Train only the parameters whose name contains a match of one of these regular expressions."""
    lora: Lora | None = None
    """Train a LoRA adapter, and leave the model's weights frozen."""
    score_every: PositiveInt | None = None
    """Also score a trial every this many epochs, besides at the rungs and the end. With
    `search.pruning: none`, a value of `epochs` or more scores only the end."""

    @property
    def micro_rows(self) -> int:
        """The most rows of one side that a rank takes at once."""
        share = math.ceil(self.batch_size / self.workers)
        return min(share, self.micro_batch_size or share)

    @field_validator("weights")
    @classmethod
    def _check_patterns(cls, patterns: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for pattern in patterns or ():
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"'{pattern}' is not a regular expression: {error}") from None
        return patterns

    @model_validator(mode="after")
    def _one_choice_of_weights(self) -> Self:
        if self.weights and self.lora:
            raise ValueError("give `weights` or `lora`, not both")
        return self
