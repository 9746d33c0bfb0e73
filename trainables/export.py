"""A trial's model as files that plain transformers loads."""

from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.model import TINY_RANDOM, Template
from trainables.interfaces import Example
from trainables.modeling.chat import Chat
from trainables.modeling.loading import load_module, load_tokenizer
from trainables.modeling.sources import locate
from trainables.store.folder import RunFolder
from trainables.store.records import Source, Trial
from trainables.trained import fetched, merged_module, stored_weights, trained_module

BASE = "base"
"""The folder, within an adapter's, that holds an Original which is found nowhere else."""


def merged_model(folder: RunFolder, trial: Trial, weights: str) -> tuple[Any, Any]:
    """The model, with any adapter merged, and its tokenizer."""
    settings = folder.cells[trial.cell].trial_settings(trial.sampled)
    with fetched(folder, _original(folder, trial)) as original:
        model = merged_module(original, stored_weights(folder, weights), settings.train.lora)
        tokenizer = _tokenizer(original, settings.model.template)
    return model, tokenizer


def write_model(
    folder: RunFolder, trial: Trial, weights: str, draft: Path, final: Path, as_adapter: bool
) -> str:
    """Fill `draft`, which is to become `final`. Returns a row in the words that the model knows."""
    if as_adapter:
        tokenizer = _write_adapter(folder, trial, weights, draft, final)
    else:
        model, tokenizer = merged_model(folder, trial, weights)
        model.save_pretrained(draft)
    tokenizer.save_pretrained(draft)
    template = folder.cells[trial.cell].settings.model.template
    ids = Chat(tokenizer, template).encode(Example("QUESTION", "ANSWER")).ids
    return tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)


def _write_adapter(folder: RunFolder, trial: Trial, weights: str, draft: Path, final: Path) -> Any:
    """Returns the tokenizer."""
    settings = folder.cells[trial.cell].trial_settings(trial.sampled)
    source = _original(folder, trial)
    is_private = bool(source.built_by) or source.name == TINY_RANDOM
    with fetched(folder, source) as original:
        tokenizer = _tokenizer(original, settings.model.template)
        if is_private:
            load_module(original).save_pretrained(draft / BASE)
            tokenizer.save_pretrained(draft / BASE)
        model = trained_module(original, stored_weights(folder, weights), settings.train.lora)
    config = model.peft_config["default"]
    config.task_type = "CAUSAL_LM"
    config.base_model_name_or_path = str(final / BASE) if is_private else source.name
    config.revision = None if is_private else source.revision
    # Left to itself, peft asks the hub whether the vocabulary has grown.
    model.save_pretrained(draft, save_embedding_layers=False)
    return tokenizer


def _original(folder: RunFolder, trial: Trial) -> Source:
    source = folder.cells[trial.cell].references["original"].model
    if not (source.built_by or source.revision) and locate(source.name).digest != source.digest:
        raise BadInput(f"{source.name} has changed since the sweep began; put Original back there")
    return source


def _tokenizer(original: Source, template: Template) -> Any:
    tokenizer = load_tokenizer(original)
    if template.chat not in ("auto", "plain"):
        tokenizer.chat_template = template.chat
    return tokenizer
