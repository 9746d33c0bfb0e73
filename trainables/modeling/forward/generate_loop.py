"""Decoding in transformers' own loop, which knows every architecture's cache."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from trainables.modeling.forward.packing import Ids, pad_left


def run_generate_loop(
    module: Any,
    prompts: Sequence[Ids],
    steps: int,
    choose: Callable[[Tensor], Sequence[int]],
    finished: Callable[[], bool] = lambda: False,
) -> None:
    """Run `module.generate` for up to `steps` tokens, or until `finished()`.

    At each step, `choose` turns the logits (prompts, vocabulary) into every row's next token.
    """
    ids, mask = pad_left(prompts, module.device)

    def forced(_so_far: Tensor, logits: Tensor) -> Tensor:
        tokens = torch.tensor(choose(logits), device=logits.device)
        return torch.zeros_like(logits).scatter_(-1, tokens[:, None], 1.0)

    def stop(*_: Any, **__: Any) -> Tensor:
        return torch.full((len(prompts),), finished(), device=ids.device)

    # A checkpoint's own settings, such as a repetition penalty, would fill whatever is unset here.
    saved, module.generation_config = module.generation_config, GenerationConfig()
    try:
        module.generate(
            input_ids=ids,
            attention_mask=mask,
            do_sample=False,
            logits_processor=LogitsProcessorList([forced]),
            stopping_criteria=StoppingCriteriaList([stop]),
            max_new_tokens=steps,
        )
    finally:
        module.generation_config = saved
