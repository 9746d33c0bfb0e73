"""A trial's model as files that plain transformers loads."""

import json
from pathlib import Path
from typing import Any

from search_spaces.benchmarks import Tofu
from search_spaces.mathematics import Mathematics
from search_spaces.model import TINY_RANDOM
from trainables.interfaces import Example, Transcript
from trainables.modeling.adapters import BASE, record_original
from trainables.modeling.chat import Chat
from trainables.modeling.export_record import ExportRecord, attach_record
from trainables.modeling.exported_template import standalone_template
from trainables.modeling.loading import load_module, load_tokenizer
from trainables.modeling.sources import folder_digest
from trainables.store.files import LocalFiles
from trainables.store.folder import RunFolder
from trainables.store.records import Source, Trial
from trainables.trained import fetched, merged_module, stored_weights, trained_module


class TrialModel:
    """The model that `trial` had when it kept `weights`, a path in the run folder."""

    def __init__(self, folder: RunFolder, trial: Trial, weights: str, record: ExportRecord) -> None:
        cell = folder.cells[trial.cell]
        self._folder, self._record = folder, record
        self._weights = stored_weights(folder, weights)
        self._settings = cell.trial_settings(trial.sampled)
        self._original = cell.references["original"].model

    def load(self) -> tuple[Any, Any]:
        """The model, with any adapter merged, and its tokenizer."""
        with fetched(self._folder, self._original) as original:
            model = merged_module(original, self._weights, self._settings.train.lora)
            return model, self._tokenizer(original, model)[0]

    def write_whole(self, draft: Path) -> str:
        """Fill the folder `draft`. Returns a sample row in the words that the model knows."""
        with fetched(self._folder, self._original) as original:
            model = merged_module(original, self._weights, self._settings.train.lora)
            tokenizer, sample = self._tokenizer(original, model)
        _save(draft, model, tokenizer)
        return sample

    def write_adapter(self, draft: Path, final: Path, with_original: bool) -> str:
        """The same for an adapter, whose folder is to become `final`."""
        with fetched(self._folder, self._original) as original:
            digests = [folder_digest(original.name) if _is_folder(original) else original.digest]
            if with_original:
                _save(draft / BASE, load_module(original), load_tokenizer(original))
                digests.append(folder_digest(str(draft / BASE)))
            model = trained_module(original, self._weights, self._settings.train.lora)
            tokenizer, sample = self._tokenizer(original, model)
        config = model.peft_config["default"]
        config.task_type = "CAUSAL_LM"
        # Left to itself, peft asks the hub whether the vocabulary has grown.
        model.save_pretrained(draft, save_embedding_layers=False)
        # Of a model that was fetched from S3, only a passing copy had a path.
        lasts = not original.built_by or isinstance(self._folder.files, LocalFiles)
        config.base_model_name_or_path = original.name if lasts else None
        config.revision = original.revision
        if with_original:
            config.base_model_name_or_path, config.revision = str(final / BASE), None
        config.inference_mode = True
        _save(draft, config, tokenizer)
        record_original(draft, digests)
        return sample

    def _tokenizer(self, original: Source, model: Any) -> tuple[Any, str]:
        """Original's, made to print the sweep's prompts by itself; and a sample row."""
        tokenizer, template = load_tokenizer(original), self._settings.model.template
        chat = Chat(tokenizer, template, model.generation_config.eos_token_id)
        # As published, these two ask with the template's own prompt, and TOFU keeps all its tokens.
        benchmark = self._settings.benchmark
        standalone = standalone_template(chat, bare=isinstance(benchmark, Tofu | Mathematics))
        row = (Transcript if isinstance(benchmark, Tofu) else Example)("QUESTION", "ANSWER")
        sample = tokenizer.decode(list(chat.encode(row).ids), clean_up_tokenization_spaces=False)
        if template.chat not in ("auto", "plain"):
            tokenizer.chat_template = template.chat
        attach_record(tokenizer, self._record, standalone)
        return tokenizer, sample


def _is_folder(source: Source) -> bool:
    return not source.revision and source.name != TINY_RANDOM


def _save(folder: Path, *parts: Any) -> None:
    for part in parts:
        part.save_pretrained(folder)
    for path in (folder / "config.json", folder / "tokenizer_config.json"):
        if path.exists():
            kept = json.loads(path.read_bytes(), object_hook=_without_origins)
            path.write_text(json.dumps(kept, indent=2, ensure_ascii=False) + "\n", "utf-8")


def _without_origins(section: dict[str, Any]) -> dict[str, Any]:
    """transformers passes on where a configuration's files once were, and never reads it again."""

    def is_origin(key: str, value: Any) -> bool:
        return key.endswith(("_path", "_file", "_dir")) and isinstance(value, str) and "/" in value

    return {key: value for key, value in section.items() if not is_origin(key, value)}
