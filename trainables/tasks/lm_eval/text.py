"""Makes lm-evaluation-harness tokenize and format prompts as the sweep's scoring does."""

import copy
from typing import Any

from tokenizers.processors import TemplateProcessing

from trainables.modeling.chat.encoder import ChatEncoder


def harness_tokenizer(chat: ChatEncoder) -> Any:
    """The model's tokenizer, but appending nothing: the harness would leave that in its prompts."""
    tokenizer, start = chat.tokenizer, chat.text_encoder.bos_ids
    if tuple(tokenizer("a")["input_ids"]) == chat.text_encoder.encode_with_bos("a"):
        return tokenizer
    names = {f"start{place}": token for place, token in enumerate(start)}
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        single=[*names, "$A"], special_tokens=list(names.items())
    )
    return tokenizer


def harness_prompt(
    chat: ChatEncoder, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
) -> str:
    """Replaces `HFLM.apply_chat_template`. With no generation prompt, the last turn goes on."""
    turns = [(message["role"], message["content"]) for message in chat_history]
    begun = "" if add_generation_prompt else turns.pop()[1]
    return chat.template.prompt(chat.template.conversation(turns[:-1], turns[-1][1]), begun)
