"""Settings of Sleep."""

import math
from dataclasses import replace
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from search_spaces.paths import ModelLocation
from search_spaces.schema.former_defaults import Formerly
from search_spaces.schema.methods.sleep.memory_levels import LevelsSettings
from search_spaces.schema.settings import OneOrMore, Share
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes, packed_positions

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


class SleepSettings(LevelsSettings):
    """Sleep: before a memory level is updated, what it has learned is distilled (consolidated) into
    a new expert of the next, slower level."""

    implementation = "trainables.methods.sleep.sleep:Sleep"
    name: str = "sleep"
    teacher: Annotated[Literal["frozen", "latest"], Formerly("latest")] = "frozen"
    """`frozen` is the model as it was when prompts were last kept, such as at the end of the
    previous episode. `latest`, the paper's, is the model just before each update."""
    lr_scales: Annotated[OneOrMore[NonNegativeFloat] | None, Formerly((1.0,))] = None
    """Each level's learning rate as a multiple of the trial's, fastest first, or one number for
    all. If unset it is 1, but 0 for the slowest of several levels, whose updates no consolidation
    protects against. The paper updates every level."""
    anchor: Annotated[NonNegativeFloat, Formerly(0.0)] = 1.0
    """The weight, against the teacher's, of keeping the student like the updated model on the rows
    that the update learned. At 0, as in the paper, a consolidation is free to undo the update."""
    expansion: bool = True
    """Consolidate into experts. If false, the slower level's own branch is trained instead."""
    new_expert: Annotated[
        Literal["each_interval", "each_consolidation"], Formerly("each_consolidation")
    ] = "each_interval"
    """A level gains an expert once in each of its own intervals, and consolidations go on training
    that one; or at each consolidation, as in the paper."""
    reset: Literal["experts", "branch"] = "experts"
    """An update removes a level's `experts`, as in the paper. With `branch`, its first update in an
    episode also empties its branch into a new expert of the slower level, if a slot is free."""
    slots: PositiveInt = 8
    """The most experts in a level. A full level goes on training its newest, or with `new_expert:
    each_consolidation` its oldest."""
    active_experts: PositiveInt | None = None
    """The sparse router: a token uses only this many of a level's experts, which are the newest and
    those whose gates are most open. All if unset."""
    steps: PositiveInt = 20
    """Optimizer steps in one consolidation. The trial's optimizer takes them, from a fresh
    state."""
    prompts: PositiveInt | None = None
    """Prompts in each of those steps; `train.batch_size` if unset."""
    kept_prompts: NonNegativeInt = 1024
    """How many earlier questions are kept, without their answers, to prompt the teacher. At 0 the
    teacher writes unprompted."""
    lr_scale: PositiveFloat = 1.0
    """A consolidation's first learning rate, as a multiple of the mean rate during the level's
    interval."""
    on_policy: Share = 0.5
    """The weight of the student's own samples in distillation: λ in Generalized Knowledge
    Distillation (GKD)."""
    beta: Share = 0.5
    """The divergence to minimise, GKD's β: KL(teacher‖student) at 0, the reverse KL at 1, and a
    generalised Jensen-Shannon between them."""
    temperature: PositiveFloat = 0.9
    """The sampling temperature during consolidation."""
    max_new_tokens: PositiveInt = 128
    """The most tokens in a sample."""
    imitation: bool = True
    """Also reward the student for continuing the teacher's samples as the teacher did. If false, it
    is trained by distillation only."""
    alpha: Share = 0.5
    """The weight of distillation in the loss. Imitation has 1 − `alpha`."""
    continuations: Annotated[int, Field(ge=2)] = 4
    """How often the student continues each prefix. The mean of their rewards is the baseline."""
    prefix: tuple[Share, Share] = (0.25, 0.75)
    """The least and the greatest share of a teacher's sample that the student is given to
    continue."""
    semantic_reward: bool = True
    """Also reward a continuation for meaning what the teacher's does. If false, only edit distance
    counts."""
    gamma: Share = 0.5
    """The weight of the semantic reward. Edit distance has 1 − `gamma`."""
    encoder: ModelLocation = ENCODER
    """The model that embeds texts for the semantic reward, as the mean of their token states."""
    similarity: Annotated[float, Field(ge=-1, le=1)] = 0.8
    """Two texts count as equivalent from this cosine similarity up."""
    max_distance: Share = 0.5
    """The largest edit distance that earns a reward (the paper's z₀), as a share of the longer
    text's tokens."""

    @property
    def active_scales(self) -> tuple[float, ...]:
        scales = super().active_scales
        return scales if self.lr_scales or len(scales) == 1 else (*scales[:-1], 0.0)

    @property
    def imitation_weight(self) -> float:
        return 1 - self.alpha if self.imitation else 0.0

    @property
    def semantic_weight(self) -> float:
        return self.gamma if self.semantic_reward and self.imitation_weight else 0.0

    @model_validator(mode="after")
    def _prefix_is_a_range(self) -> Self:
        if not self.prefix[0] <= self.prefix[1] < 1:
            raise ValueError("prefix is [least, most], and must leave something to continue")
        return self

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        prompts = math.ceil((self.prompts or train.batch_size) / train.workers)
        tries = self.continuations if self.imitation_weight else 0
        # A continuation begins as the teacher's sample does, which may be in the same row.
        trained = packed_positions(rows.prompt, self.max_new_tokens, 2 + 3 * tries // 4)
        anchors = min(prompts, math.ceil(train.batch_size / train.workers)) if self.anchor else 0
        sizes = sorted([trained] * prompts + [rows.tokens] * anchors, reverse=True)
        positions = sum(sizes[: train.micro_batch_size])
        sampled = prompts * (1 + tries) * (rows.prompt + self.max_new_tokens)
        [waking] = super().memory_use(rows, train)
        return [waking, replace(waking, positions=positions, sampled=sampled)]
