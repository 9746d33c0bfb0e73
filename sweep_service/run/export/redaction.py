"""Removing local paths, addresses and secrets from an export, which may be published."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from search_spaces.loading.cells import Cell
from search_spaces.schema.components import PlugIn
from search_spaces.schema.documents import as_list, dotted_items, is_within, overlaps
from search_spaces.schema.find_paths import built_in_paths, is_data
from search_spaces.schema.model import TINY_MODELS
from search_spaces.schema.settings import GENERATED
from search_spaces.schema.sweep import TrialSettings
from trainables.store.redaction.secrets import redact

WITHHELD = "(withheld)"

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_PATH = re.compile(r"(?<![^\s'\"=(\[])(?:file://|~|\.\.?|/[^\s/'\"]+)/[^\s'\",;)\]]*")


def redact_settings(settings: TrialSettings) -> dict[str, Any]:
    """By dotted key, with `WITHHELD` for paths, addresses, and a plug-in's arguments.

    Those may hold anything, so only numbers and switches among them are shown.
    """
    redacted = {}
    for section, dumped in settings.model_dump(mode="json").items():
        if isinstance(getattr(settings, section), PlugIn):
            for name, value in dumped.items():
                is_shown = name == "name" or not any(
                    isinstance(item, str | dict | list) for item in as_list(value)
                )
                redacted[f"{section}.{name}"] = value if is_shown else WITHHELD
            continue
        for key, value in dotted_items(dumped, f"{section}."):
            # A hub dataset is a section of its own, under the key of the rows that it gives.
            key = rows if is_data(rows := key.rpartition(".")[0]) else key
            redacted[key] = value if is_public(key, value) else WITHHELD
    return redacted


def is_public(key: str, value: Any) -> bool:
    """Whether a built-in setting names none of the user's files or servers."""
    if value in (None, GENERATED, *TINY_MODELS) or is_within(key, "model.template"):
        return True
    if is_data(key) or isinstance(value, dict):
        return not value
    # Local models are stored under absolute paths, and every address has a slash too.
    if key in built_in_paths() and _HUB_ID.fullmatch(str(value)):
        return True
    return "/" not in str(value)


def has_public_title(cell: Cell, settings: dict[str, Any]) -> bool:
    """A cell's title, its id and its trials' ids are all made of the values on its axes."""
    withheld = [key for key, value in settings.items() if value == WITHHELD]
    return not any("/" in str(name) or overlaps(axis, withheld) for axis, name in cell.axes.items())


def private_paths(cells: Iterable[Cell]) -> list[str]:
    """The local paths among the cells' settings, the longest first."""
    paths = (path for cell in cells for path in cell.paths())
    private = {text for key, text, _ in paths if not is_public(key, text)}
    return sorted(private, key=len, reverse=True)


def redact_paths(value: Any, paths: Sequence[str]) -> Any:
    """Remove `paths`, whatever else looks like a path, and secrets from each text in `value`."""
    if isinstance(value, dict):
        return {key: redact_paths(item, paths) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_paths(item, paths) for item in value]
    if not isinstance(value, str):
        return value
    for path in paths:  # They may hold spaces, at which `_PATH` stops.
        value = re.sub(rf"(?<![\w/]){re.escape(path)}(?!\w)(/\S*)?", WITHHELD, value)
    return redact(_PATH.sub(WITHHELD, value))
