"""Has lm-evaluation-harness put its text to a model as the sweep's own scoring does."""

import copy
from typing import Any

from tokenizers.processors import TemplateProcessing

from trainables.modeling.chat import Chat


def harness_tokenizer(chat: Chat) -> Any:
    """The model's tokenizer, but appending nothing: the harness would leave that in its prompts."""
    tokenizer, start = chat.tokenizer, chat.tokenizing.start
    if tuple(tokenizer("a")["input_ids"]) == chat.tokenizing.started("a"):
        return tokenizer
    names = {f"start{place}": token for place, token in enumerate(start)}
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(
        single=[*names, "$A"], special_tokens=list(names.items())
    )
    return tokenizer


def harness_prompt(
    chat: Chat, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
) -> str:
    """In place of its `apply_chat_template`. Without a generation prompt, a reply is begun."""
    turns = [(message["role"], message["content"]) for message in chat_history]
    begun = "" if add_generation_prompt else turns.pop()[1]
    return chat.template.prompt(chat.template.conversation(turns[:-1], turns[-1][1]), begun)
