"""What a model's configuration says of the lengths that it reads, alone and in a batch."""

from dataclasses import dataclass
from typing import Any, Self

from search_spaces.errors import BadInput

# Most other names, such as GPT-2's `n_positions`, are aliases of the first.
_WINDOW = ("max_position_embeddings", "max_seq_len", "max_target_positions")
_SLIDING_WINDOW = ("sliding_window", "sliding_window_size", "window_size", "attention_chunk_size")
# Past these, attention keeps the best of a padded row's keys, or is scaled by the place in it.
_ALONE = ("index_topk", "indexer_budget", "keep_window_size", "floor_scale", "log_scaling_n_floor")
# These number their positions from after the padding token's id.
_OFFSET = ("roberta", "camembert", "data2vec-text", "xmod")


class BeyondWindow(BadInput):
    """An input is longer than the model's context window. Inputs are never truncated."""


@dataclass(frozen=True)
class LengthLimits:
    """The lengths, in tokens, at which a model's behaviour changes. None means no such limit.

    Dynamic NTK scaling needs no entry. It changes the rotary frequencies (and keeps them for later
    passes) only beyond the context window, which no pass is allowed to reach.
    """

    window: int | None
    """The context window: the most tokens that the model was made to read."""
    sliding_window: int | None
    """How far back some layer attends. A mask of our own would override that."""
    longrope_switch: int | None
    """LongRoPE encodes a whole pass in another way once any of its rows is longer than this."""
    max_batched: int | None
    """A longer row must have a pass to itself, or padding would change its result."""

    @classmethod
    def from_config(cls, config: Any) -> Self:
        config = config.get_text_config()
        window = next(iter(_positive_values(config, _WINDOW)), None)
        if window and any(name in config.model_type for name in _OFFSET):
            window -= config.pad_token_id + 1
        rope = getattr(config, "rope_parameters", None) or {}
        by_layer = [layer for layer in (rope, *rope.values()) if isinstance(layer, dict)]
        switches = [
            layer["original_max_position_embeddings"]
            for layer in by_layer
            if layer.get("rope_type") == "longrope"
        ]
        return cls(
            window,
            min(_positive_values(config, _SLIDING_WINDOW), default=None),
            min(switches, default=None),
            min((limit - 1 for limit in _positive_values(config, _ALONE)), default=None),
        )

    def check(self, length: int) -> None:
        if self.window and length > self.window:
            raise BeyondWindow(
                f"a row has {length} tokens, but the model reads at most {self.window}; "
                "shorten or remove it"
            )

    def token_budget(self, prompt_length: int, wanted: int) -> int:
        """How many of the `wanted` new tokens fit in the window after a prompt; at least one."""
        self.check(prompt_length)
        return min(wanted, max(1, self.window - prompt_length)) if self.window else wanted


def _positive_values(config: Any, names: tuple[str, ...]) -> list[int]:
    values = (getattr(config, name, None) for name in names)
    return [value for value in values if isinstance(value, int) and value > 0]
