"""Checks of a model against its rows, made without loading its weights."""

from typing import Any

from jinja2 import TemplateError

from search_spaces.errors import BadInput
from search_spaces.model import Template
from trainables.interfaces import Benchmark, Example
from trainables.modeling.chat import Chat
from trainables.modeling.loading import load_outline, load_tokenizer
from trainables.store.records import Source


def checked_outline(source: Source) -> Any:
    try:
        return load_outline(source)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(
            f"{source.name} does not load as a causal language model: {cause}"
        ) from error


def check_models(
    sources: tuple[Source, ...], template: Template, benchmark: Benchmark, training: bool
) -> None:
    """Models whose scores are compared must each take the rows, and in the same words."""
    texts = {
        source.name: _checked_sample(source, template, benchmark, training) for source in sources
    }
    if len(set(texts.values())) > 1:
        shown = "; ".join(f"{name} gives {text!r}" for name, text in texts.items())
        raise BadInput(
            f"the models' chat templates differ, so their scores do not compare: {shown}. "
            "Set model.template.chat"
        )


def _checked_sample(
    source: Source, template: Template, benchmark: Benchmark, training: bool
) -> str:
    """Render a sample conversation. A row beyond the window is refused: none is ever cut."""
    config = checked_outline(source).config.get_text_config()
    try:
        tokenizer = load_tokenizer(source)
    except (OSError, ValueError) as error:
        raise BadInput(f"{source.name} has no tokenizer that loads: {error}") from error
    # transformers builds an empty tokenizer where a folder has no tokenizer files.
    if not tokenizer("text", add_special_tokens=False)["input_ids"] or len(tokenizer) < 10:
        raise BadInput(f"{source.name} has no tokenizer files; save the tokenizer beside the model")
    rows = list(benchmark.test_examples())
    for episode in benchmark.episodes() if training else ():
        rows += episode.learn + episode.forget + episode.retain
    chat, window = Chat(tokenizer, template), getattr(config, "max_position_embeddings", 0)
    # No token is shorter than a byte, so only long rows need tokenising to be sure.
    rows.sort(key=lambda row: -len((row.question + row.answer).encode()))
    try:
        sample = chat.encode(Example("Q", "A")).ids
        for row in rows if window else ():
            if len(sample) + len((row.question + row.answer).encode()) <= window:
                break
            if (length := len(chat.encode(row).ids)) > window:
                raise BadInput(
                    f"the row that asks {row.question[:60]!r} has {length} tokens, "
                    f"but {source.name} reads at most {window}; shorten or remove it"
                )
    except TemplateError as error:
        raise BadInput(
            f"model.template: the chat template of {source.name} fails: {error}. Check `chat`; "
            "if the model takes no system message, set model.template.system_prompt=null"
        ) from error
    return tokenizer.decode(list(sample), clean_up_tokenization_spaces=False)
