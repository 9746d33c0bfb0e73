"""A trial's model as files that plain transformers loads."""

import json
from pathlib import Path
from typing import Any

from search_spaces.schema.model import TINY_MODELS
from trainables.interfaces import Example, Transcript
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.chat.standalone_template import standalone_template
from trainables.modeling.loading.adapters import BASE_FOLDER, record_original
from trainables.modeling.loading.export_record import ExportRecord, attach_record
from trainables.modeling.loading.pretrained import load_module, load_tokenizer
from trainables.modeling.loading.sources import folder_digest
from trainables.modeling.precision import round_weights
from trainables.runtime.stored_models import (
    StoredWeights,
    fetch_model,
    load_merged_module,
    load_trained_module,
)
from trainables.store.files.local import LocalFiles
from trainables.store.folder import RunFolder
from trainables.store.records import ModelSource, Trial


class TrialModel:
    """The model that `trial` had when it kept `weights`, a path in the run folder."""

    def __init__(self, folder: RunFolder, trial: Trial, weights: str, record: ExportRecord) -> None:
        cell = folder.cells[trial.cell]
        self._folder, self._record = folder, record
        self._weights = StoredWeights(folder, weights)
        self._settings = cell.trial_settings(trial.sampled)
        self._original = cell.references["original"].model

    def load(self) -> tuple[Any, Any]:
        """The model in float32, with any adapter merged, and its tokenizer."""
        with fetch_model(self._folder, self._original) as original:
            model = load_merged_module(original, self._weights, self._settings.train.lora)
            if self._record.precision == "bf16":
                round_weights(model)
            return model, self._tokenizer(original, model)[0]

    def write_whole(self, draft: Path) -> str:
        """Write the whole model to `draft`. Return a sample row as the chat template prints it."""
        with fetch_model(self._folder, self._original) as original:
            model = load_merged_module(original, self._weights, self._settings.train.lora)
            tokenizer, sample = self._tokenizer(original, model)
        for parameter in model.parameters() if self._record.precision == "bf16" else ():
            parameter.data = parameter.data.bfloat16()
        _save(draft, model, tokenizer)
        return sample

    def write_adapter(self, draft: Path, final: Path, with_original: bool) -> str:
        """As `write_whole`, for the adapter alone. `draft` will be renamed to `final`."""
        with fetch_model(self._folder, self._original) as original:
            is_folder = not original.revision and original.name not in TINY_MODELS
            digests = [folder_digest(original.name) if is_folder else original.digest]
            if with_original:
                _save(draft / BASE_FOLDER, load_module(original), load_tokenizer(original))
                digests.append(folder_digest(str(draft / BASE_FOLDER)))
            model = load_trained_module(original, self._weights, self._settings.train.lora)
            tokenizer, sample = self._tokenizer(original, model)
        config = model.peft_config["default"]
        config.task_type = "CAUSAL_LM"
        # Left to itself, peft asks the hub whether the vocabulary has grown.
        model.save_pretrained(draft, save_embedding_layers=False)
        # Of a model that was fetched from S3, only a temporary copy had a path.
        is_lasting = not original.built_by or isinstance(self._folder.files, LocalFiles)
        config.base_model_name_or_path = original.name if is_lasting else None
        config.revision = original.revision
        if with_original:
            config.base_model_name_or_path, config.revision = str(final / BASE_FOLDER), None
        config.inference_mode = True
        _save(draft, config, tokenizer)
        record_original(draft, digests)
        return sample

    def _tokenizer(self, original: ModelSource, model: Any) -> tuple[Any, str]:
        """Original's, made to print the sweep's prompts by itself; and a sample row."""
        tokenizer, template = load_tokenizer(original), self._settings.model.template
        chat = ChatEncoder(tokenizer, template, model.generation_config.eos_token_id)
        benchmark = self._settings.benchmark
        standalone = standalone_template(chat, benchmark.uses_bare_prompts)
        row = (Transcript if benchmark.uses_transcripts else Example)("QUESTION", "ANSWER")
        sample = tokenizer.decode(list(chat.encode(row).ids), clean_up_tokenization_spaces=False)
        if template.chat not in ("auto", "plain"):
            tokenizer.chat_template = template.chat
        attach_record(tokenizer, self._record, standalone)
        return tokenizer, sample


def _save(folder: Path, *parts: Any) -> None:
    for part in parts:
        part.save_pretrained(folder)
    for path in (folder / "config.json", folder / "tokenizer_config.json"):
        if path.exists():
            config = json.loads(path.read_bytes(), object_hook=_without_origins)
            path.write_text(json.dumps(config, indent=2, ensure_ascii=False) + "\n", "utf-8")


def _without_origins(section: dict[str, Any]) -> dict[str, Any]:
    """Drop the paths that transformers carries over in a configuration, but never reads again."""

    def is_origin(key: str, value: Any) -> bool:
        return key.endswith(("_path", "_file", "_dir")) and isinstance(value, str) and "/" in value

    return {key: value for key, value in section.items() if not is_origin(key, value)}
