"""A sweep's settings and warnings as an export may show them, wherever it is published."""

import re
from collections.abc import Iterable
from typing import Any

from search_spaces.cells import Cell
from search_spaces.documents import as_list, leaves, within
from search_spaces.loading import is_data, with_paths
from search_spaces.model import TINY_RANDOM
from search_spaces.settings import GENERATED, PlugIn
from search_spaces.sweep import TrialSettings
from trainables.store.secrets import redacted

WITHHELD = "(withheld)"

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_HUB_MODELS = (".original", ".retrain", ".base", ".fluency", ".encoder", ".judge", ".tokenizer")
_PATH = re.compile(r"(?<![^\s'\"=(\[])(?:file://|~|\.\.?|/[^\s/'\"]+)/[^\s'\",;)\]]*")


def public_settings(settings: TrialSettings) -> dict[str, Any]:
    """By dotted key, with `WITHHELD` for paths, addresses, and a plug-in's arguments.

    Those may hold anything, so only numbers and switches among them are shown.
    """
    found = {}
    for section, dumped in settings.model_dump(mode="json").items():
        if isinstance(getattr(settings, section), PlugIn):
            for name, value in dumped.items():
                is_shown = name == "name" or not any(
                    isinstance(each, str | dict | list) for each in as_list(value)
                )
                found[f"{section}.{name}"] = value if is_shown else WITHHELD
            continue
        for key, value in leaves(dumped, f"{section}."):
            # A hub dataset is a section of its own, under the key of the rows that it gives.
            key = rows if is_data(rows := key.rpartition(".")[0]) else key
            found[key] = value if is_public(key, value) else WITHHELD
    return found


def is_public(key: str, value: Any) -> bool:
    """Whether a built-in setting names none of the user's files or servers."""
    if value in (None, GENERATED, TINY_RANDOM) or within(key, "model.template"):
        return True
    if is_data(key) or key.endswith("_url") or isinstance(value, dict):
        return not value
    # Local models are stored under absolute paths.
    if key.endswith(_HUB_MODELS) and _HUB_ID.fullmatch(str(value)):
        return True
    return "/" not in str(value)


def has_public_title(cell: Cell, shown: dict[str, Any]) -> bool:
    """A cell's title, its id and its trials' ids are all made of the values on its axes."""
    withheld = [key for key, value in shown.items() if value == WITHHELD]
    return not any(
        "/" in str(label) or any(within(key, axis) or within(axis, key) for key in withheld)
        for axis, label in cell.axes.items()
    )


def local_paths(cells: Iterable[Cell]) -> list[str]:
    """Those that the cells' settings name, the longest first."""
    named: list[tuple[str, str]] = []
    for cell in cells:
        with_paths(cell.settings.model_dump(mode="json"), lambda *each: named.append(each))
    return sorted({text for key, text in named if not is_public(key, text)}, key=len, reverse=True)


def public_text(text: str, paths: Iterable[str]) -> str:
    """Without `paths`, which may hold spaces, anything else that reads as a path, or a secret."""
    for path in paths:
        text = re.sub(rf"(?<![\w/]){re.escape(path)}(?!\w)(/\S*)?", WITHHELD, text)
    return redacted(_PATH.sub(WITHHELD, text))
