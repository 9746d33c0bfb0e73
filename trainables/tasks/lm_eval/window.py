"""Whether a model has room for the questions and answers of a task of lm-evaluation-harness."""

from functools import partial
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.schema.tasks.lm_eval import LmEvalSettings
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.tasks.lm_eval.text import harness_prompt

# The library's defaults.
_NEW_TOKENS, _FEWSHOT_SEED = 256, 1234


def check_task_fits(
    task: Any, settings: LmEvalSettings, chat: ChatEncoder, system_prompt: str | None, window: int
) -> None:
    """Build the requests as `simple_evaluate` will, and refuse one that it would cut.

    The library cuts from the left. A likelihood request may lose its shots, but not its question.
    """
    from lm_eval.models.utils import normalize_gen_kwargs

    generates = task.config.output_type == "generate_until"
    if not generates and task.config.output_type not in ("loglikelihood", "multiple_choice"):
        return
    shots = task.config.num_fewshot if generates else 0
    if settings.num_fewshot is not None and shots != 0:
        shots = settings.num_fewshot
    task.set_config(key="num_fewshot", value=shots or 0)
    task.set_fewshot_seed(seed=_FEWSHOT_SEED)
    task.build_all_requests(
        limit=settings.limit,
        system_instruction=(settings.chat and system_prompt) or None,
        apply_chat_template=settings.chat,
        fewshot_as_multiturn=settings.chat,
        chat_template=partial(harness_prompt, chat) if settings.chat else None,
    )
    encode = chat.text_encoder.encode if settings.chat else chat.text_encoder.encode_with_bos
    for request in task.instances:
        if generates:
            prompt, options = request.args
            new_tokens = normalize_gen_kwargs(options, _NEW_TOKENS)["max_gen_toks"]
            if (length := len(encode(prompt))) + new_tokens > window:
                raise BadInput(
                    f"{task.config.task} has a prompt of {length} tokens and answers of up to "
                    f"{new_tokens}, which would run past the model's window of {window}; lower "
                    "num_fewshot or the task's max_gen_toks, or leave the task out"
                )
        # The answer's last token is only predicted.
        elif (length := len(encode("".join(request.args)))) > window + 1:
            raise BadInput(
                f"{task.config.task} has a question and answer of {length} tokens, past the "
                f"model's window of {window}; leave the task out, or use a model that reads more"
            )
