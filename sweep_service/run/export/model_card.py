"""The README of an exported model. Whatever a user wrote is fenced or escaped, and stays text."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from search_spaces.errors import BadInput
from search_spaces.schema.documents import with_values
from search_spaces.schema.model import TINY_MODELS
from sweep_service.privacy import has_private_rows
from sweep_service.run.export import redaction
from trainables.modeling.devices import scores_in_bf16
from trainables.modeling.loading.export_record import ExportRecord
from trainables.store.records import CellRecord, Manifest, Trial

_TITLE = "# The winner of a learning-rate sweep"
_NO_SUCCESS = (
    "**The sweep did not succeed.** This was its best learning rate, but it scores no better than "
    "the model that it was trained from."
)
_USAGE_EXAMPLE = """from transformers import AutoModelForCausalLM, AutoTokenizer

model = AutoModelForCausalLM.from_pretrained(FOLDER, dtype="float32")
tokenizer = AutoTokenizer.from_pretrained(FOLDER)"""


def model_card(
    manifest: Manifest,
    cell: CellRecord,
    trial: Trial,
    export: Mapping[str, Any],
    sample: str,
    with_original: bool,
    recovery: str,
) -> str:
    """`export` is what the command prints, and `sample` a row as the model was shown it.

    `recovery` is the section on attacks, in Markdown whose text is escaped.
    """
    original, adapter = cell.references["original"].model, export["kind"] == "adapter"
    header: dict[str, Any] = {"library_name": "peft" if adapter else "transformers"}
    header["pipeline_tag"] = "text-generation"
    if original.revision and not (adapter and original.built_by):
        header["base_model"] = original.name
    settings = redaction.redact_settings(cell.trial_settings(trial.sampled))
    redact = partial(redaction.redact_paths, paths=redaction.private_paths(manifest.cells))
    trained = {"sweep": manifest.name}
    if redaction.has_public_title(cell, settings):
        trained |= {"cell": cell.title, "trial": export["trial"]}
    trained |= {key: export[key] for key in ("lr", "seed", "step")}
    is_named = original.revision or original.name in TINY_MODELS
    left_out = None if is_named else {"name"}
    origin: dict[str, Any] = {"original": original.model_dump(exclude=left_out, exclude_none=True)}
    # The hash of a few private rows would let anyone test guesses at them.
    origin |= {} if has_private_rows(cell) else {"data": cell.data}
    usage = "A PEFT adapter; transformers loads it where peft is installed. " * adapter
    if adapter:
        usage += (
            "It belongs on the model in `base/`. "
            if with_original
            else "It belongs on Original (see Origin), which is not included. "
        )
    is_bf16 = scores_in_bf16(cell.trial_settings(trial.sampled).train, cell.bf16)
    precision = "under bf16 autocast" if is_bf16 else "in float32"
    optimistic = cell.settings.search.size > 1 and not cell.chosen_on_validation
    choice = " The rate was chosen on the same rows." * optimistic
    scores = (
        f"Of these weights {precision}, on one seed.{choice}\n\n" + _as_yaml(export["metrics"])
        if export["metrics"]
        else "These weights were not scored; `sweep evaluate` can score them."
    )
    parts = [
        f"---\n{yaml.safe_dump(header)}---",
        _TITLE,
        *[_NO_SUCCESS] * export["no_better_than_original"],
        _as_yaml(redact(trained)),
        *(["## Warnings", _as_yaml(redact(export["warnings"]))] if export["warnings"] else []),
        "## Use",
        f"{usage}The licence of the model that it was trained from applies.",
        _fenced(_USAGE_EXAMPLE, "python"),
        "Questions and answers were put to it in this form:",
        _fenced(redact(sample), "text"),
        "## Scores",
        scores,
        *(["## Recovery under attack", recovery] if recovery else []),
        "## Settings",
        _as_yaml(redact(with_values({}, settings))),
        "## Origin",
        _as_yaml(redact(origin | {"versions": manifest.versions})),
    ]
    return "\n\n".join(parts) + "\n"


def read_record_from_card(name: str) -> ExportRecord | None:
    """The template and precision of an older export, which has them only in its model card."""
    path = Path(name, "README.md")
    card = path.read_text("utf-8", errors="replace") if path.is_file() else ""
    match = re.search(r"\n## Settings\n\n(`{3,})yaml\n(.*?)\n\1\n", card, re.DOTALL)
    if not match or f"\n{_TITLE}\n" not in card:
        return None
    precision = "bf16" if "Of these weights under bf16" in card else "fp32"
    try:
        template = yaml.safe_load(match[2])["model"]["template"]
        return ExportRecord.model_validate({"template": template, "precision": precision})
    except (yaml.YAMLError, KeyError, TypeError, ValueError):
        raise BadInput(
            f"the settings in {path} do not say which template was used; export the model again"
        ) from None


def _as_yaml(value: Any) -> str:
    return _fenced(yaml.safe_dump(value, sort_keys=False, allow_unicode=True).rstrip(), "yaml")


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"
