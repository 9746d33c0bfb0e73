"""A Continuum Memory System (Nested Learning, arXiv 2512.24695) on a frozen model.

After every decoder block, the residual stream passes through a chain of levels, fastest first. A
level normalises the stream to a mean square of 1, and adds to the stream what its low-rank branch
and its experts make of that. An expert is a gated low-rank branch that consolidation has trained.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from trainables.modeling.language_model import LanguageModel

_PREFIX = "memory.levels."


def expert_outputs(
    states: Tensor, down: Tensor, up: Tensor, gate: Tensor, open_gates: Tensor | None = None
) -> Tensor:
    """Σ σ(wᵀx)·2·xAB: states (…, d), down and up (experts, r, d), gate (experts, d) → (…, d)."""
    inner = (states @ down.flatten(0, 1).T).unflatten(-1, down.shape[:2])
    gates = 2 * (states @ gate.T).sigmoid()
    if open_gates is not None:
        gates = gates.masked_fill(open_gates, 2)
    return (inner * gates[..., None]).flatten(-2) @ up.flatten(0, 1)


class Expert(nn.Module):
    """One block's expert while it trains. With its gate at zero it equals a level's branch."""

    def __init__(self, rank: int, width: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.zeros(rank, width))
        self.up = nn.Parameter(torch.zeros(rank, width))
        self.gate = nn.Parameter(torch.zeros(width))

    def forward(self, states: Tensor) -> Tensor:
        return expert_outputs(states, self.down[None], self.up[None], self.gate[None])


class Level(nn.Module):
    """One level in one block.

    The model runs on `down` and `up`. The optimizer moves `next_down` and `next_up` by gradients
    taken there, so they are the running weights plus all the steps since the last update.
    """

    open_gates: Tensor | None = None
    """(rows, 1, experts): the gates that dreaming holds at 1."""

    def __init__(self, down: Tensor, share: float) -> None:
        """An update moves the running weights by `share` of the pending steps."""
        super().__init__()
        self._share = share
        self.next_down = nn.Parameter(down.clone())
        self.next_up = nn.Parameter(torch.zeros_like(down))
        self.down: Tensor = nn.Buffer(down)
        self.up: Tensor = nn.Buffer(torch.zeros_like(down))
        self.expert_down = nn.Buffer(down.new_empty(0, *down.shape))
        self.expert_up = nn.Buffer(down.new_empty(0, *down.shape))
        self.expert_gate = nn.Buffer(down.new_empty(0, down.shape[1]))

    def branch(self, states: Tensor) -> Tensor:
        down, up = self.down, self.up
        if torch.is_grad_enabled() and self.next_up.requires_grad:
            down = down + (self.next_down - self.next_down.detach())
            up = up + (self.next_up - self.next_up.detach())
        return states @ down.T @ up

    def experts(self, states: Tensor, first: int = 0) -> Tensor | float:
        parts = self.expert_down[first:], self.expert_up[first:], self.expert_gate[first:]
        return expert_outputs(states, *parts, self.open_gates) if len(parts[0]) else 0.0

    def prospective(self) -> tuple[Tensor, Tensor]:
        """`down` and `up` as the next update will leave them."""
        down = self.down.lerp(self.next_down.detach(), self._share)
        return down, self.up.lerp(self.next_up.detach(), self._share)

    @torch.no_grad()
    def update(self, reset: bool) -> None:
        self.down, self.up = self.prospective()
        self.next_down.copy_(self.down)
        self.next_up.copy_(self.up)
        for name in ("expert_down", "expert_up", "expert_gate") if reset else ():
            setattr(self, name, getattr(self, name)[:0].clone())


@dataclass(frozen=True)
class Transfer:
    """One consolidation, from a `level` that is about to be updated into the next slower one."""

    level: int
    slot: int | None
    """Which of the slower level's experts is trained; None for its own branch."""
    new: bool


class Memory(nn.Module):
    """The levels of every block. It freezes the model, and is hooked into it until `close`.

    One consolidation calls `plan`, trains the `trainee` expert under `training_expert` with
    `as_student` around the student's passes, and ends with `activate` and `update`.
    """

    def __init__(self, model: LanguageModel, shares: Sequence[float], rank: int, seed: int) -> None:
        """`shares` holds each `Level`'s `share`, fastest first."""
        super().__init__()
        width, blocks = model.module.config.get_text_config().hidden_size, model.blocks
        self._draw = partial(_random_rows, rank, width)
        generator = torch.Generator().manual_seed(seed)
        self.levels: Any = nn.ModuleList(
            nn.ModuleList(Level(self._draw(generator), share) for _ in blocks) for share in shares
        )
        self.trainee: Any = nn.ModuleList(Expert(rank, width) for _ in blocks)
        self._transfer: Transfer | None = None
        self._undo = ExitStack()
        model.module.requires_grad_(False)
        self.trainee.requires_grad_(False)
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
    def plan(self, level: int, slots: int, seed: int) -> Transfer:
        """Initialise the trainee for a transfer out of `level`.

        It is a new expert while the slower level has fewer than `slots`, and then a copy of the
        oldest. With no slots it is a copy of that level's branch.
        """
        count, generator = self.expert_count(level + 1), torch.Generator().manual_seed(seed)
        new = count < slots
        for trainee, slower in zip(self.trainee, self.levels[level + 1], strict=True):
            trainee.gate.zero_()
            if new:
                trainee.down.copy_(self._draw(generator))
                trainee.up.zero_()
            elif slots:
                trainee.down.copy_(slower.expert_down[0])
                trainee.up.copy_(slower.expert_up[0])
                trainee.gate.copy_(slower.expert_gate[0])
            else:
                trainee.down.copy_(slower.down)
                trainee.up.copy_(slower.up)
        return Transfer(level, count if new else 0 if slots else None, new)

    @contextmanager
    def training_expert(self, transfer: Transfer) -> Iterator[None]:
        """Within this, only the trainee requires a gradient."""
        self.levels.requires_grad_(False)
        for trainee in self.trainee:
            trainee.requires_grad_(True).gate.requires_grad_(transfer.slot is not None)
        try:
            yield
        finally:
            self.trainee.requires_grad_(False)
            self.levels.requires_grad_(True)

    @contextmanager
    def as_student(self, transfer: Transfer) -> Iterator[None]:
        """Run the model as it will be after `activate` and `update`; outside, it is the teacher."""
        self._transfer = transfer
        try:
            yield
        finally:
            self._transfer = None

    @torch.no_grad()
    def activate(self, transfer: Transfer) -> None:
        """Make the trainee part of the slower level."""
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
        return {k: v.cpu() for k, v in self.levels.state_dict(prefix=_PREFIX).items()}

    def load(self, weights: Mapping[str, Tensor]) -> None:
        state = {name.removeprefix(_PREFIX): value for name, value in weights.items()}
        for name, buffer in self.levels.named_buffers():
            buffer.resize_(state[name].shape)
        self.levels.load_state_dict(state)

    def _hook(self, block: int, _module: nn.Module, _inputs: Any, output: Any) -> Any:
        stream = output if isinstance(output, Tensor) else output[0]
        for number in range(len(self.levels)):
            states = nn.functional.rms_norm(stream, stream.shape[-1:], eps=1e-6)
            stream = stream + self._level_output(number, block, states).to(stream.dtype)
        return stream if isinstance(output, Tensor) else (stream, *output[1:])

    def _level_output(self, number: int, block: int, states: Tensor) -> Tensor:
        level, transfer = self.levels[number][block], self._transfer
        if transfer and number == transfer.level:
            down, up = level.prospective()
            return states @ down.T @ up
        if not transfer or number != transfer.level + 1:
            return level.branch(states) + level.experts(states)
        if transfer.slot is None:
            return self.trainee[block](states) + level.experts(states)
        others = level.experts(states, first=0 if transfer.new else 1)
        return level.branch(states) + others + self.trainee[block](states)


def _random_rows(rank: int, width: int, generator: torch.Generator) -> Tensor:
    """Rows of about unit length, which keep the states' mean square."""
    return torch.randn(rank, width, generator=generator) / width**0.5
