"""Settings of NGDiff."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.general import RowSource
from search_spaces.schema.components import Component
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class MmluGuardSettings(RowSource):
    """Stops a trial whose accuracy on MMLU's validation set has fallen."""

    rows: PositiveInt | None = 200
    """How many questions are asked, spread evenly over the subjects."""
    every: PositiveInt = 50
    """Micro-steps between two checks."""
    share: Annotated[float, Field(gt=0, le=1)] = 0.9
    """The trial stops when its accuracy is below this share of the starting model's."""


class NgDiffSettings(Component):
    """NGDiff: the difference of the normalised retain and forget gradients.

    It uses no schedule: only AutoLR changes its learning rate.
    """

    implementation = "trainables.methods.ngdiff.method:NgDiff"
    name: str = "ngdiff"
    micro_step_size: PositiveInt = 4
    """The forget rows, and as many retain rows, in one micro-step, over all workers. Gradients are
    normalised in each micro-step."""
    max_steps: PositiveInt | None = None
    """The most optimizer steps; as many as `train.epochs` passes over the forget rows if unset."""
    length_normalized_loss: bool = True
    """Give every row the same weight in the loss. If false, every token has the same weight."""
    lora_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """Dropout on the inputs of the `train.lora` adapter, if there is one."""
    resample_interval: PositiveInt | None = 200
    """Steps after which the retain set is drawn again, on a benchmark that samples it."""
    save_steps: PositiveInt | None = 200
    """Steps between the snapshots of the trained weights that are kept."""
    auto_lr: bool = True
    """AutoLR: fit the learning rate while training, by the generalised Newton (GeN) rule."""
    auto_lr_every: PositiveInt = 10
    """Steps between two fits of the learning rate."""
    lr_delta: PositiveFloat | None = None
    """The distance between the learning rates that AutoLR probes; the current rate if unset."""
    lr_bounds: tuple[PositiveFloat, PositiveFloat] = (1e-7, 1e-3)
    """The lowest and the highest learning rate that AutoLR may choose."""
    cooldown: bool = False
    """Insert cooldowns, in which only the retain gradient is used."""
    cooldown_every: PositiveInt = 200
    """Steps between the starts of two cooldowns."""
    cooldown_micro_steps: PositiveInt = 50
    """The length of a cooldown, in micro-steps."""
    ppl_stop: bool = True
    """Stop once the perplexity of the forget rows reaches the starting model's on shuffled copies
    of them."""
    ppl_every: PositiveInt = 200
    """Micro-steps between two measurements of perplexity."""
    ppl_rows: PositiveInt = 50
    """The forget rows, and as many retain rows, on which perplexity is measured."""
    ppl_shuffle_mode: Literal["segments", "chunks"] = "segments"
    """How a row is cut up to be shuffled: into `segments` bounded by `ppl_n_factor`, or `chunks` of
    1 to 10 tokens."""
    ppl_n_factor: PositiveInt = 10
    """A segment holds at most a row's tokens divided by this."""
    guard: MmluGuardSettings | None = None
    """Stop a trial whose MMLU accuracy falls. `{}` switches this on, with the hub's questions."""

    @field_validator("lr_bounds")
    @classmethod
    def _check_bounds(cls, bounds: tuple[float, float]) -> tuple[float, float]:
        if bounds[0] > bounds[1]:
            raise ValueError("give the lower bound first")
        return bounds

    def check_against(self, train: Train) -> None:
        per_step, rest = divmod(train.batch_size, self.micro_step_size)
        if rest:
            raise BadInput(
                f"a step of ngdiff is made of whole micro-steps; make train.batch_size "
                f"({train.batch_size}) a multiple of method.micro_step_size "
                f"({self.micro_step_size})"
            )
        if self.cooldown and self.cooldown_micro_steps >= self.cooldown_every * per_step:
            raise BadInput(
                f"a cooldown starts every {self.cooldown_every * per_step} micro-steps, and would "
                "never end; lower method.cooldown_micro_steps"
            )
        if train.zero_stage == 3:
            raise BadInput(
                "ngdiff takes the norms of whole gradients, which no rank has under ZeRO 3; "
                "set train.zero_stage to 0, 1 or 2"
            )

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        return [MethodMemory(min(train.micro_rows, self.micro_step_size) * rows.tokens)]
