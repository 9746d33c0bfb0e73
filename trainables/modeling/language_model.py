"""A Hugging Face causal language model, run no further than its results are needed."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from search_spaces.errors import BadInput
from trainables.engines.world import World
from trainables.modeling import packing
from trainables.modeling.chat import Chat
from trainables.modeling.head import Head, check_tokens
from trainables.modeling.limits import Limits
from trainables.modeling.shortcuts import find_shortcuts


@dataclass(frozen=True)
class Activations:
    """One forward pass. Tensors are (positions, features); `places` indexes their positions."""

    places: list[NDArray[np.int64]]
    blocks: dict[int, Tensor]
    states: Tensor
    """What `LanguageModel.head` turns into logits; empty if the pass stopped early."""


class _FarEnough(Exception):
    """Ends a forward pass after the last block that is needed."""


class LanguageModel:
    def __init__(
        self, module: Any, chat: Chat, digest: str | None = None, bf16: bool = False
    ) -> None:
        self.module, self.chat, self.bf16 = module, chat, bf16
        self.digest = digest
        """Identifies the weights; None once training has changed them."""
        self.partitioned = False
        """Under ZeRO 3, weights exist only inside a whole forward pass that all ranks make."""
        self.halvings = 0
        """How often scoring's batches are halved, for lack of memory."""
        self.vocabulary: int = module.config.get_text_config().vocab_size
        # Attention grows with the square of a row's width, so narrow models get narrow rows.
        self._tree_width = min(max(2 * module.get_input_embeddings().weight.shape[1], 192), 768)
        self._embedded: int = module.get_input_embeddings().weight.shape[0]
        self.limits, self.shortcuts = Limits.of(module.config), find_shortcuts(module)

    @property
    def device(self) -> torch.device:
        return self.module.device

    @property
    def window(self) -> int | None:
        """The most tokens that the model was made to read."""
        return self.limits.window

    @cached_property
    def blocks(self) -> nn.ModuleList:
        return decoder_blocks(self.module)

    @property
    def head(self) -> Head:
        return self.module.get_output_embeddings() if self._splits else nn.Identity()

    @property
    def batch_tokens(self) -> int:
        """Positions in one batch of scoring."""
        most = 2048 if self.device.type == "cpu" or not self._splits else 16384
        return max(1, most >> self.halvings)

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def shares_prefixes(self, longest: int) -> bool:
        """Whether sequences of up to `longest` tokens may be packed."""
        limits = self.limits.window, self.limits.local, self.limits.batched
        # A tree may overshoot its width by its first and last sequences.
        row = self._tree_width + 2 * longest
        return self.shortcuts.packs and all(row <= limit for limit in limits if limit)

    @property
    def batches_any_rows(self) -> bool:
        """Whether rows of all lengths may share a pass, padded on either side."""
        return self.shortcuts.decodes_padded and not (self.limits.short or self.limits.batched)

    def passes(self, lengths: Sequence[int]) -> list[list[int]]:
        """Indices of rows, in groups that leave each row's result what it would be alone."""
        short, batched = self.limits.short, self.limits.batched
        groups: dict[str | int, list[int]] = {}
        for i, length in enumerate(lengths):
            alone = not self.shortcuts.pads or (batched and length > batched)
            kind = "long" if short and length > short else "short"
            groups.setdefault(i if alone else kind, []).append(i)
        return list(groups.values())

    def check(self, sequences: Sequence[packing.Ids]) -> None:
        """Refuse what the model cannot read, which some would answer all the same."""
        self.limits.check(max(map(len, sequences)))
        check_tokens(max(max(ids, default=0) for ids in sequences), self._embedded)

    def batches(self, sequences: Sequence[packing.Ids]) -> list[list[int]]:
        """Indices of the sequences, grouped for `run`."""
        packs = self.shares_prefixes(max(map(len, sequences)))
        return (packing.prefix_groups if packs else packing.length_groups)(
            sequences, self.batch_tokens
        )

    def layout(self, sequences: Sequence[packing.Ids]) -> packing.Layout:
        if self.shares_prefixes(max(map(len, sequences))):
            return packing.packed(sequences, self._tree_width, self.module.dtype)
        return packing.padded(sequences)

    def run(
        self, sequences: Sequence[packing.Ids], blocks: Collection[int] = (), to_head: bool = True
    ) -> Activations:
        """Keep the outputs of `blocks`, and stop after the last of them unless `to_head`."""
        self.check(sequences)
        groups = self.passes(list(map(len, sequences)))
        if self.partitioned and not self.batches_any_rows:
            # Every rank must make as many passes. The spare ones get a gradient of zero.
            groups += [groups[0][:1]] * (max(World.current().gather(len(groups))) - len(groups))
        parts = [self._pass([sequences[i] for i in group], blocks, to_head) for group in groups]
        return parts[0] if len(parts) == 1 else _joined(groups, parts)

    def _pass(
        self, sequences: Sequence[packing.Ids], blocks: Collection[int], to_head: bool
    ) -> Activations:
        layout = self.layout(sequences)
        kept: dict[int, Tensor] = {}

        def keep(block: int, _module: nn.Module, _inputs: Any, output: Any) -> None:
            kept[block] = (output if isinstance(output, Tensor) else output[0]).flatten(0, 1)
            if len(kept) == len(blocks) and not (to_head or self.partitioned):
                raise _FarEnough

        states = torch.empty(0)
        with ExitStack() as hooks, suppress(_FarEnough):
            for block in blocks:
                hooks.enter_context(self.blocks[block].register_forward_hook(partial(keep, block)))
            states = self.forward(**layout.inputs, use_cache=False).flatten(0, 1)
        return Activations(layout.places, kept, states)

    def forward(self, **inputs: Any) -> Tensor:
        """(rows, width, features): the input of `head` at every position."""
        inputs = {k: v.to(self.device) if isinstance(v, Tensor) else v for k, v in inputs.items()}
        if self._splits:
            return self.module.base_model(**inputs).last_hidden_state
        return self.module(**inputs).logits

    @property
    def _splits(self) -> bool:
        return self.shortcuts.splits and not self.partitioned


def _joined(groups: Sequence[Sequence[int]], parts: Sequence[Activations]) -> Activations:
    """Several passes as one, with `places` in the order of the rows that `groups` number."""
    places: dict[int, NDArray[np.int64]] = {}
    start = 0
    for group, part in zip(groups, parts, strict=True):
        for row, own in zip(group, part.places, strict=True):
            places.setdefault(row, start + own)
        start += len(next(iter(part.blocks.values()), part.states))
    return Activations(
        [places[row] for row in range(len(places))],
        {block: torch.cat([part.blocks[block] for part in parts]) for block in parts[0].blocks},
        torch.cat([part.states for part in parts]),
    )


def decoder_blocks(module: Any) -> nn.ModuleList:
    count = module.config.get_text_config().num_hidden_layers
    for child in module.get_decoder().modules():
        if isinstance(child, nn.ModuleList) and len(child) == count:
            return child
    raise BadInput(f"cannot find the {count} decoder blocks of {type(module).__name__}")
