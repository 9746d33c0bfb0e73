"""What an export says about how it was scored. No torch.

It is an entry of `tokenizer_config.json`, so that it goes wherever the chat template goes: into
the hub's cache, and into a copy made by `save_pretrained`.
"""

from typing import Any, Literal

from pydantic import Field, ValidationError

from search_spaces.errors import BadInput
from search_spaces.schema.model import TINY_MODELS, Template
from trainables.modeling.loading.model_files import model_json
from trainables.modeling.transformers_compat import tokenizer_config
from trainables.store.hashing import digest
from trainables.store.records import Record

TOKENIZER_CONFIG, _ENTRY = "tokenizer_config.json", "sweep_export"


class ExportRecord(Record):
    """The settings under which an exported model was scored, for `sweep evaluate` to repeat."""

    template: Template
    precision: Literal["auto", "fp32", "bf16"]
    benchmark: dict[str, Any] = Field(default_factory=dict)
    """The benchmark's settings by dotted key, such as `benchmark.name`, less `withheld`."""
    withheld: tuple[str, ...] = ()
    """The keys that named the user's files, servers or code."""
    written_template: str | None = None
    """The hash of the chat template in the export, which has `template` built into it."""
    own_template: str | dict[str, str] | None = None
    """The tokenizer's chat template before that."""


def read_export_record(name: str, revision: str | None = None) -> ExportRecord | None:
    """None for a model that is no export."""
    if name in TINY_MODELS:
        return None
    return _parse_record(name, model_json(name, revision, TOKENIZER_CONFIG).get(_ENTRY))


def attach_record(tokenizer: Any, record: ExportRecord, chat_template: str) -> None:
    """Give the tokenizer `chat_template`, and the means to undo that. Both are saved with it."""
    undo = {"written_template": digest(chat_template), "own_template": tokenizer.chat_template}
    tokenizer_config(tokenizer)[_ENTRY] = record.model_dump(mode="json") | undo
    others = tokenizer.chat_template if isinstance(tokenizer.chat_template, dict) else {}
    tokenizer.chat_template = others | {"default": chat_template} if others else chat_template


def detach_record(tokenizer: Any) -> None:
    """Undo `attach_record`, so that settings alone decide the prompt. An edited template stays."""
    config = tokenizer_config(tokenizer)
    if record := _parse_record(tokenizer.name_or_path, config.pop(_ENTRY, None)):
        current = tokenizer.chat_template and tokenizer.get_chat_template()
        if digest(current) == record.written_template:
            tokenizer.chat_template = record.own_template
            config.pop("chat_template", None)


def _parse_record(name: str, entry: Any) -> ExportRecord | None:
    try:
        return None if entry is None else ExportRecord.model_validate(entry)
    except ValidationError as error:
        key = ".".join(map(str, (_ENTRY, *error.errors()[0]["loc"])))
        raise BadInput(
            f"{name}: {key} in {TOKENIZER_CONFIG} is damaged, or from a later release; "
            "export the model again, or upgrade sweep-service"
        ) from None
