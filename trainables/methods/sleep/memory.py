"""A Continuum Memory System (Nested Learning, arXiv 2512.24695) on a frozen model.

After every decoder block, the residual stream passes through a chain of levels, fastest first. A
level normalises the stream to a mean square of 1, and adds to the stream what its low-rank branch
and its experts make of that. An expert is a gated low-rank branch that consolidation has trained.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from trainables.modeling.language_model import LanguageModel

_PREFIX = "memory.levels."


def expert_outputs(
    states: Tensor,
    down: Tensor,
    up: Tensor,
    gate: Tensor,
    open_gates: Tensor | None = None,
    routed: Tensor | None = None,
) -> Tensor:
    """Σ σ(wᵀx)·2·xAB: states (…, d), down and up (experts, r, d), gate (experts, d) → (…, d).

    Only the experts that `routed` (…, experts) marks count, and those in `open_gates` on top.
    """
    inner = (states @ down.flatten(0, 1).T).unflatten(-1, down.shape[:2])
    gates = 2 * (states @ gate.T).sigmoid()
    if routed is not None:
        gates = gates * routed
    if open_gates is not None:
        gates = gates.masked_fill(open_gates, 2)
    return (inner * gates[..., None]).flatten(-2) @ up.flatten(0, 1)


@torch.no_grad()
def route(states: Tensor, gate: Tensor, active: int | None) -> Tensor | None:
    """Each token's `active` experts: states (…, d), gate (experts, d) → a mask (…, experts).

    They are those with the largest wᵀx, but the newest is always one of them: a new expert that no
    token chose would get no gradient. None means all.
    """
    if active is None or len(gate) <= active:
        return None
    scores = states @ gate.T
    scores[..., -1] = torch.inf
    return torch.zeros_like(scores, dtype=torch.bool).scatter_(-1, scores.topk(active).indices, 1)


class Expert(nn.Module):
    """One block's expert while it trains. With its gate at zero it equals a level's branch."""

    def __init__(self, rank: int, width: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.zeros(rank, width))
        self.up = nn.Parameter(torch.zeros(rank, width))
        self.gate = nn.Parameter(torch.zeros(width))

    def forward(self, states: Tensor, routed: Tensor | None = None) -> Tensor:
        return expert_outputs(states, self.down[None], self.up[None], self.gate[None], None, routed)


class Level(nn.Module):
    """One level in one block.

    The model runs on `down` and `up`. The optimizer moves `next_down` and `next_up` by gradients
    taken there, so they are the running weights plus all the steps since the last update.
    """

    open_gates: Tensor | None = None
    """(rows, 1, experts): the gates that dreaming holds at 1."""

    def __init__(self, down: Tensor, share: float, active: int | None = None) -> None:
        """An update moves the running weights by `share` of the pending steps.

        A token uses `active` of the experts, or else all.
        """
        super().__init__()
        self._share, self._active = share, active
        self.next_down = nn.Parameter(down.clone())
        self.next_up = nn.Parameter(torch.zeros_like(down))
        self.down: Tensor = nn.Buffer(down)
        self.up: Tensor = nn.Buffer(torch.zeros_like(down))
        self.expert_down = nn.Buffer(down.new_empty(0, *down.shape))
        self.expert_up = nn.Buffer(down.new_empty(0, *down.shape))
        self.expert_gate = nn.Buffer(down.new_empty(0, down.shape[1]))

    def set_learning(self, learning: bool) -> None:
        """A level whose updates would apply nothing gets no gradient."""
        self.requires_grad_(learning and self._share > 0)

    def branch(self, states: Tensor) -> Tensor:
        down, up = self.down, self.up
        if torch.is_grad_enabled() and self.next_up.requires_grad:
            down = down + (self.next_down - self.next_down.detach())
            up = up + (self.next_up - self.next_up.detach())
        return states @ down.T @ up

    def experts(self, states: Tensor) -> Tensor | float:
        routed = route(states, self.expert_gate, self._active)
        return self._some_experts(states, slice(None), routed)

    def with_trainee(self, states: Tensor, trainee: Expert, slot: int) -> Tensor:
        """The level's output with `trainee` as its oldest expert, its newest, or one more."""
        gates = self.expert_gate[:slot], trainee.gate[None], self.expert_gate[slot + 1 :]
        routed = route(states, torch.cat(gates), self._active)
        others = self._some_experts(states, slice(slot) if slot else slice(1, None), routed)
        trained = trainee(states, None if routed is None else routed[..., slot, None])
        return self.branch(states) + others + trained

    def _some_experts(self, states: Tensor, some: slice, routed: Tensor | None) -> Tensor | float:
        parts = self.expert_down[some], self.expert_up[some], self.expert_gate[some]
        routed = None if routed is None else routed[..., some]
        return expert_outputs(states, *parts, self.open_gates, routed) if len(parts[0]) else 0.0

    def prospective(self) -> tuple[Tensor, Tensor]:
        """`down` and `up` as the next update will leave them."""
        down = self.down.lerp(self.next_down.detach(), self._share)
        return down, self.up.lerp(self.next_up.detach(), self._share)

    @torch.no_grad()
    def empty_branch(self) -> None:
        """Make the branch add nothing. The pending steps stay."""
        self.next_up.sub_(self.up)
        self.up = torch.zeros_like(self.up)

    @torch.no_grad()
    def update(self, reset: bool) -> None:
        self.down, self.up = self.prospective()
        self.next_down.copy_(self.down)
        self.next_up.copy_(self.up)
        for name in ("expert_down", "expert_up", "expert_gate") if reset else ():
            setattr(self, name, getattr(self, name)[:0].clone())


class Growth(Enum):
    """Which of the slower level's experts a consolidation trains: with a free slot, or without."""

    NEW_OR_OLDEST = auto()
    NEW_OR_NEWEST = auto()
    BRANCH_OR_NEWEST = auto()
    """The new expert takes over the faster level's branch."""
    NEWEST = auto()
    """A new one only if there is none."""


@dataclass(frozen=True)
class Transfer:
    """One consolidation, from a `level` that is about to be updated into the next slower one."""

    level: int
    slot: int | None
    """Which of the slower level's experts is trained; None for its own branch."""
    new: bool
    takes_branch: bool = False
    """Whether the new expert starts as the branch of `level`, which is then emptied."""


class Memory(nn.Module):
    """The levels of every block. It freezes the model, and is hooked into it until `close`.

    One consolidation calls `plan`, trains the `trainee` expert under `training_expert` with
    `as_student` and `as_teacher` around their passes, and ends with `activate` and `update`.
    """

    def __init__(
        self,
        model: LanguageModel,
        shares: Sequence[float],
        rank: int,
        seed: int,
        active_experts: int | None = None,
    ) -> None:
        """`shares` holds each `Level`'s `share`, fastest first."""
        super().__init__()
        width, blocks = model.module.config.get_text_config().hidden_size, model.blocks
        self._draw = partial(_random_rows, rank, width)
        generator = torch.Generator().manual_seed(seed)
        self.levels: Any = nn.ModuleList(
            nn.ModuleList(Level(self._draw(generator), share, active_experts) for _ in blocks)
            for share in shares
        )
        self.trainee: Any = nn.ModuleList(Expert(rank, width) for _ in blocks)
        self._transfer: Transfer | None = None
        self._updated: int | None = None
        # In a list, so that they are no part of the model.
        self._frozen: list[Any] = []
        self._runs_frozen = False
        self._undo = ExitStack()
        model.module.requires_grad_(False)
        self.trainee.requires_grad_(False)
        self._set_learning(True)
        model.module.add_module("memory", self.to(model.device, model.module.dtype))
        self._undo.callback(delattr, model.module, "memory")
        for number, block in enumerate(blocks):
            self._undo.enter_context(block.register_forward_hook(partial(self._hook, number)))
        model.digest = None

    def close(self) -> None:
        self._undo.close()

    def expert_count(self, level: int) -> int:
        return len(self.levels[level][0].expert_gate)

    def update(self, level: int) -> None:
        """Commit a level's prospective weights and, unless it is the slowest, reset its experts."""
        for block_level in self.levels[level]:
            block_level.update(level < len(self.levels) - 1)

    @torch.no_grad()
    def plan(
        self, level: int, slots: int, seed: int, growth: Growth = Growth.NEW_OR_OLDEST
    ) -> Transfer:
        """Initialise the trainee for a transfer out of `level`.

        It is an expert of the slower level, which holds at most `slots`. With no slots it is a copy
        of that level's branch.
        """
        count, generator = self.expert_count(level + 1), torch.Generator().manual_seed(seed)
        new = count < slots and not (count and growth is Growth.NEWEST)
        slot = count if new else 0 if growth is Growth.NEW_OR_OLDEST else count - 1
        takes_branch = new and growth is Growth.BRANCH_OR_NEWEST
        blocks = zip(self.trainee, self.levels[level], self.levels[level + 1], strict=True)
        for trainee, faster, slower in blocks:
            trainee.gate.zero_()
            if takes_branch:
                trainee.down.copy_(faster.down)
                trainee.up.copy_(faster.up)
            elif new:
                trainee.down.copy_(self._draw(generator))
                trainee.up.zero_()
            elif slots:
                trainee.down.copy_(slower.expert_down[slot])
                trainee.up.copy_(slower.expert_up[slot])
                trainee.gate.copy_(slower.expert_gate[slot])
            else:
                trainee.down.copy_(slower.down)
                trainee.up.copy_(slower.up)
        return Transfer(level, slot if slots else None, new, takes_branch)

    @contextmanager
    def training_expert(self, transfer: Transfer) -> Iterator[None]:
        """Within this, only the trainee requires a gradient."""
        self._set_learning(False)
        for trainee in self.trainee:
            trainee.requires_grad_(True).gate.requires_grad_(transfer.slot is not None)
        try:
            yield
        finally:
            self.trainee.requires_grad_(False)
            self._set_learning(True)

    @contextmanager
    def as_student(self, transfer: Transfer) -> Iterator[None]:
        """Run the model as it will be after `activate` and `update`."""
        self._transfer = transfer
        try:
            yield
        finally:
            self._transfer = None

    @contextmanager
    def as_updated(self, level: int) -> Iterator[None]:
        """Run the model with the level's pending steps applied, and all of its experts kept."""
        self._updated = level
        try:
            yield
        finally:
            self._updated = None

    def freeze_teacher(self) -> None:
        """From now on, the teacher is the model as it is now."""
        self._frozen = list(deepcopy(self.levels).requires_grad_(False))

    @contextmanager
    def as_teacher(self) -> Iterator[None]:
        """Run the model as it was at `freeze_teacher`, or else as it is."""
        self._runs_frozen = bool(self._frozen)
        try:
            yield
        finally:
            self._runs_frozen = False

    @torch.no_grad()
    def activate(self, transfer: Transfer) -> None:
        """Make the trainee part of the slower level."""
        for faster in self.levels[transfer.level] if transfer.takes_branch else ():
            faster.empty_branch()
        for trainee, slower in zip(self.trainee, self.levels[transfer.level + 1], strict=True):
            if transfer.slot is None:
                slower.next_down += trainee.down - slower.down
                slower.next_up += trainee.up - slower.up
                slower.down, slower.up = trainee.down.clone(), trainee.up.clone()
                continue
            for name, trained in trainee.named_parameters():
                stacked = getattr(slower, f"expert_{name}")
                parts = stacked[: transfer.slot], trained[None], stacked[transfer.slot + 1 :]
                setattr(slower, f"expert_{name}", torch.cat(parts))

    def weights(self) -> dict[str, Tensor]:
        """The levels, with their pending steps and their experts."""
        return _weights(self.levels)

    def teacher_weights(self) -> dict[str, Tensor]:
        """The frozen teacher's `weights`; empty if there is none."""
        return _weights(nn.ModuleList(self._frozen))

    def load(self, weights: Mapping[str, Tensor]) -> None:
        state = {name.removeprefix(_PREFIX): value for name, value in weights.items()}
        for name, buffer in self.levels.named_buffers():
            buffer.resize_(state[name].shape)
        self.levels.load_state_dict(state)

    def _set_learning(self, learning: bool) -> None:
        for level in chain(*self.levels):
            level.set_learning(learning)

    def _hook(self, block: int, _module: nn.Module, _inputs: Any, output: Any) -> Any:
        stream = output if isinstance(output, Tensor) else output[0]
        for number in range(len(self.levels)):
            states = nn.functional.rms_norm(stream, stream.shape[-1:], eps=1e-6)
            stream = stream + self._level_output(number, block, states).to(stream.dtype)
        return stream if isinstance(output, Tensor) else (stream, *output[1:])

    def _level_output(self, number: int, block: int, states: Tensor) -> Tensor:
        levels = self._frozen if self._runs_frozen else self.levels
        level, transfer = levels[number][block], self._transfer
        if number == self._updated:
            down, up = level.prospective()
            return states @ down.T @ up + level.experts(states)
        if transfer and number == transfer.level:
            down, up = level.prospective()
            return states @ down.T @ (up - level.up if transfer.takes_branch else up)
        if not transfer or number != transfer.level + 1:
            return level.branch(states) + level.experts(states)
        if transfer.slot is None:
            return self.trainee[block](states) + level.experts(states)
        return level.with_trainee(states, self.trainee[block], transfer.slot)


def _weights(levels: nn.Module) -> dict[str, Tensor]:
    return {name: value.cpu() for name, value in levels.state_dict(prefix=_PREFIX).items()}


def _random_rows(rank: int, width: int, generator: torch.Generator) -> Tensor:
    """Rows of about unit length, which keep the states' mean square."""
    return torch.randn(rank, width, generator=generator) / width**0.5
