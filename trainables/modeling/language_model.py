"""A Hugging Face causal language model, run no further than its results are needed."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn

from search_spaces.errors import BadInput
from trainables.distributed import World
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.forward import packing
from trainables.modeling.forward.attention import choose_attention_kernels
from trainables.modeling.forward.batch_sizes import BatchSizes
from trainables.modeling.forward.fast_paths import FastPaths, probe_fast_paths
from trainables.modeling.forward.head import Head, check_token_range
from trainables.modeling.forward.limits import LengthLimits
from trainables.modeling.transformers_compat import uses_sdpa


@dataclass(frozen=True)
class Activations:
    """The result of `LanguageModel.run`. Its tensors are (positions, features).

    `token_indices[i]` holds the positions of sequence i's tokens. Sequences that share a prefix may
    share positions.
    """

    token_indices: list[packing.Indices]
    blocks: dict[int, Tensor]
    states: Tensor
    """What `LanguageModel.head` turns into logits; empty if the pass stopped early."""


class _StopForward(Exception):
    """Ends a forward pass after the last block that is needed."""


class LanguageModel:
    """A transformers causal language model (`module`), with the encoder of its chat template.

    It batches sequences in the fastest way that leaves each one's result what it would be alone,
    and it stops short of the output head, so that callers can apply that in slices:

        tokens = model.chat.encode(Example("Capital of France?", "Paris."))
        activations = model.run([tokens.ids])
        logits = model.head(activations.states[activations.token_indices[0]])
    """

    def __init__(
        self,
        module: Any,
        chat: ChatEncoder,
        digest: str | None = None,
        bf16: bool = False,
        fast_paths: FastPaths | None = None,
    ) -> None:
        """`fast_paths`, if they are known, spare the passes that would find them."""
        choose_attention_kernels()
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
        self._embedding_rows: int = module.get_input_embeddings().weight.shape[0]
        self.limits = LengthLimits.from_config(module.config)
        self.fast_paths = fast_paths or probe_fast_paths(module)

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
        """What turns `forward`'s result into logits; the identity if that has logits already."""
        return self.module.get_output_embeddings() if self._has_separate_head else nn.Identity()

    @property
    def batch_sizes(self) -> BatchSizes:
        config, on_gpu = self.module.config, self.device.type != "cpu"
        causal_kernel = uses_sdpa(self.module) and not self.limits.sliding_window
        options = self.bf16, self.halvings, self._has_separate_head, causal_kernel
        return BatchSizes.from_config(config, on_gpu, *options)

    @property
    def batch_tokens(self) -> int:
        """Positions in one batch of scoring."""
        return self.batch_sizes.scoring

    def autocast(self) -> AbstractContextManager[Any]:
        # In training, autocast's cache would keep a bfloat16 copy of the whole model alive.
        cache = not torch.is_grad_enabled()
        return torch.autocast(self.device.type, torch.bfloat16, self.bf16, cache_enabled=cache)

    def shares_prefixes(self, longest: int) -> bool:
        """Whether sequences of up to `longest` tokens may be packed."""
        limits = self.limits.window, self.limits.sliding_window, self.limits.max_batched
        # A tree may overshoot its width by its first and last sequences.
        row = self._tree_width + 2 * longest
        return self.fast_paths.prefix_trees and all(row <= limit for limit in limits if limit)

    @property
    def batches_any_lengths(self) -> bool:
        """Whether rows of all lengths may share a pass, padded on either side."""
        has_limit = self.limits.longrope_switch or self.limits.max_batched
        return self.fast_paths.left_padding and not has_limit

    def pass_groups(self, sequences: Sequence[packing.Ids]) -> list[list[int]]:
        """Group indices of sequences that can share a pass without changing each other's result."""
        switch, max_batched = self.limits.longrope_switch, self.limits.max_batched
        groups: dict[str | int, list[int]] = {}
        for i, length in enumerate(map(len, sequences)):
            alone = not self.fast_paths.right_padding or (max_batched and length > max_batched)
            regime = "long" if switch and length > switch else "short"
            groups.setdefault(i if alone else regime, []).append(i)
        return list(groups.values())

    def check(self, sequences: Sequence[packing.Ids]) -> None:
        """Refuse what the model cannot read, which some would answer all the same."""
        self.limits.check(max(map(len, sequences)))
        check_token_range(max(max(ids, default=0) for ids in sequences), self._embedding_rows)

    def batches(self, sequences: Sequence[packing.Ids]) -> list[list[int]]:
        """Indices of the sequences, grouped for `run`."""
        if self.shares_prefixes(max(map(len, sequences))):
            return packing.group_by_prefix(sequences, self.batch_tokens)
        return packing.group_by_length(map(len, sequences), self.batch_tokens)

    def layout(self, sequences: Sequence[packing.Ids]) -> packing.BatchLayout:
        if self.shares_prefixes(max(map(len, sequences))):
            return packing.pack_trees(sequences, self._tree_width, self.module.dtype)
        return packing.pad_right(sequences)

    def run(
        self, sequences: Sequence[packing.Ids], blocks: Collection[int] = (), to_head: bool = True
    ) -> Activations:
        """Keep the outputs of `blocks`, and stop after the last of them unless `to_head`."""
        self.check(sequences)
        groups = self.pass_groups(sequences)
        if self.partitioned and not self.batches_any_lengths:
            # Every rank must make as many passes. The spare ones get a gradient of zero.
            groups += [groups[0][:1]] * (max(World.current().gather(len(groups))) - len(groups))
        parts = [self._run_once([sequences[i] for i in group], blocks, to_head) for group in groups]
        return parts[0] if len(parts) == 1 else _concatenate(groups, parts)

    def _run_once(
        self, sequences: Sequence[packing.Ids], blocks: Collection[int], to_head: bool
    ) -> Activations:
        layout = self.layout(sequences)
        outputs: dict[int, Tensor] = {}

        def keep(block: int, _module: nn.Module, _inputs: Any, output: Any) -> None:
            outputs[block] = (output if isinstance(output, Tensor) else output[0]).flatten(0, 1)
            if len(outputs) == len(blocks) and not (to_head or self.partitioned):
                raise _StopForward

        states = torch.empty(0)
        with ExitStack() as hooks, suppress(_StopForward):
            for block in blocks:
                hooks.enter_context(self.blocks[block].register_forward_hook(partial(keep, block)))
            states = self.forward(**layout.inputs, use_cache=False).flatten(0, 1)
        return Activations(layout.token_indices, outputs, states)

    def forward(self, **inputs: Any) -> Tensor:
        """(rows, width, features): the input of `head` at every position."""
        inputs = {k: v.to(self.device) if isinstance(v, Tensor) else v for k, v in inputs.items()}
        if self._has_separate_head:
            return self.module.base_model(**inputs).last_hidden_state
        return self.module(**inputs).logits

    @property
    def _has_separate_head(self) -> bool:
        return self.fast_paths.separate_head and not self.partitioned


def _concatenate(groups: Sequence[Sequence[int]], parts: Sequence[Activations]) -> Activations:
    """Several passes as one, with `token_indices` in the order of the rows that `groups` number."""
    by_row: dict[int, packing.Indices] = {}
    start = 0
    for group, part in zip(groups, parts, strict=True):
        for row, indices in zip(group, part.token_indices, strict=True):
            by_row.setdefault(row, start + indices)
        start += len(next(iter(part.blocks.values()), part.states))
    return Activations(
        [by_row[row] for row in range(len(by_row))],
        {block: torch.cat([part.blocks[block] for part in parts]) for block in parts[0].blocks},
        torch.cat([part.states for part in parts]),
    )


def decoder_blocks(module: Any) -> nn.ModuleList:
    count = module.config.get_text_config().num_hidden_layers
    for child in module.get_decoder().modules():
        if isinstance(child, nn.ModuleList) and len(child) == count:
            return child
    raise BadInput(f"cannot find the {count} decoder blocks of {type(module).__name__}")
