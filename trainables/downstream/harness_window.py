"""Whether a model has room for the questions and answers of a task of lm-evaluation-harness."""

from functools import partial
from typing import Any

from search_spaces.downstream import LmEval
from search_spaces.errors import BadInput
from trainables.downstream.harness_text import harness_prompt
from trainables.modeling.chat import Chat

# The library's defaults.
_NEW_TOKENS, _FEWSHOT_SEED = 256, 1234


def check_answers_fit(
    task: Any, settings: LmEval, chat: Chat, system_prompt: str | None, window: int
) -> None:
    """Build the prompts as `simple_evaluate` will, which would cut them to make that room."""
    from lm_eval.models.utils import normalize_gen_kwargs

    shots = task.config.num_fewshot
    if settings.num_fewshot is not None and shots != 0:
        shots = settings.num_fewshot
    tokens = chat.tokenizing.ids if settings.chat else chat.tokenizing.started
    for prompt, options in _requests(task, shots or 0, settings, chat, system_prompt):
        most = normalize_gen_kwargs(options, _NEW_TOKENS)["max_gen_toks"]
        if (length := len(tokens(prompt))) + most > window:
            raise BadInput(
                f"{task.config.task} has a prompt of {length} tokens and answers of up to {most}, "
                f"which would run past the model's window of {window}; lower num_fewshot or the "
                "task's max_gen_toks, or leave the task out"
            )


def check_questions_fit(
    task: Any, settings: LmEval, chat: Chat, system_prompt: str | None, window: int
) -> None:
    """The library cuts from the left. That may cost a request its shots, but not its question."""
    tokens = chat.tokenizing.ids if settings.chat else chat.tokenizing.started
    for prompt, answer in _requests(task, 0, settings, chat, system_prompt):
        # The last token is only predicted.
        if (length := len(tokens(prompt + answer))) > window + 1:
            raise BadInput(
                f"{task.config.task} has a question and answer of {length} tokens, past the "
                f"model's window of {window}; leave the task out, or use a model that reads more"
            )


def _requests(
    task: Any, shots: int, settings: LmEval, chat: Chat, system_prompt: str | None
) -> list[tuple[str, Any]]:
    task.set_config(key="num_fewshot", value=shots)
    task.set_fewshot_seed(seed=_FEWSHOT_SEED)
    task.build_all_requests(
        limit=settings.limit,
        system_instruction=(settings.chat and system_prompt) or None,
        apply_chat_template=settings.chat,
        fewshot_as_multiturn=settings.chat,
        chat_template=partial(harness_prompt, chat) if settings.chat else None,
    )
    return [request.args for request in task.instances]
