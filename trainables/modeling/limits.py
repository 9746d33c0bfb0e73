"""What a model's configuration says of the lengths that it reads, alone and in a batch."""

from dataclasses import dataclass
from typing import Any, Self

from search_spaces.errors import BadInput

# Most other names, such as GPT-2's `n_positions`, are aliases of the first.
_WINDOW = ("max_position_embeddings", "max_seq_len", "max_target_positions")
_LOCAL = ("sliding_window", "sliding_window_size", "window_size", "attention_chunk_size")
# Past these, attention keeps the best of a padded row's keys, or is scaled by the place in it.
_ALONE = ("index_topk", "indexer_budget", "keep_window_size", "floor_scale", "log_scaling_n_floor")
# These number their positions from after the padding token's id.
_OFFSET = ("roberta", "camembert", "data2vec-text", "xmod")


class BeyondWindow(BadInput):
    """The model was not made to read so many tokens, and none is ever cut."""


@dataclass(frozen=True)
class Limits:
    """Lengths in tokens, each None where the model has no such limit.

    Dynamic NTK scaling needs none of its own. It changes the rotary frequencies, and keeps them
    for later passes, only past the window, which no pass is let to reach.
    """

    window: int | None
    """The most that the model was made to read."""
    local: int | None
    """How far back some layer attends. A mask of our own would override that."""
    short: int | None
    """LongRoPE encodes a whole pass in another way once any of its rows is longer than this."""
    batched: int | None
    """A longer row gives its own result only in a pass of its own."""

    @classmethod
    def of(cls, config: Any) -> Self:
        config = config.get_text_config()
        window = next(iter(_stated(config, _WINDOW)), None)
        if window and any(name in config.model_type for name in _OFFSET):
            window -= config.pad_token_id + 1
        rope = getattr(config, "rope_parameters", None) or {}
        by_layer = [each for each in (rope, *rope.values()) if isinstance(each, dict)]
        short = [
            each["original_max_position_embeddings"]
            for each in by_layer
            if each.get("rope_type") == "longrope"
        ]
        return cls(
            window,
            min(_stated(config, _LOCAL), default=None),
            min(short, default=None),
            min((limit - 1 for limit in _stated(config, _ALONE)), default=None),
        )

    def check(self, length: int) -> None:
        if self.window and length > self.window:
            raise BeyondWindow(
                f"a row has {length} tokens, but the model reads at most {self.window}; "
                "shorten or remove it"
            )

    def room(self, prompt_length: int, most: int) -> int:
        """How many of `most` new tokens fit in the window after a prompt; at least one."""
        self.check(prompt_length)
        return min(most, max(1, self.window - prompt_length)) if self.window else most


def _stated(config: Any, names: tuple[str, ...]) -> list[int]:
    values = (getattr(config, name, None) for name in names)
    return [value for value in values if isinstance(value, int) and value > 0]
