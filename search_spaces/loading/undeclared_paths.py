"""Catching a plug-in that counts on an argument being taken for a path because of its name.

Releases up to run-folder format 3 made such arguments absolute, and sent their files to a cluster.
An undeclared argument is passed as it is written, so the plug-in could read another file.
"""

import re
from typing import Any

from search_spaces.errors import BadSetting
from search_spaces.paths import Location
from search_spaces.schema.documents import Document, is_import_path
from search_spaces.schema.find_paths import PathArguments
from search_spaces.schema.settings import GENERATED
from search_spaces.schema.text_settings import TextSetting, map_texts

_GUESSED_KEYS = {
    Location.DATA: r"(benchmark|method\.guard)(\..+)?\.(data|filler)"
    r"|benchmark\.(forget|retain|holdout|forget_manifest)",
    Location.MODEL: r"(benchmark|method|optimizer)(\..+)?\.(encoder|judge|tokenizer)"
    r"|benchmark\.fluency",
}


def guessed_paths(
    document: Document, path_arguments: PathArguments, whole: Document
) -> list[tuple[TextSetting, Location]]:
    """The undeclared arguments of plug-ins that those releases would have taken for paths."""
    not_overridden = {(setting.key, setting.text) for setting in _texts(whole, whole)}
    return [
        (setting, location)
        for setting in _texts(_guessed_part(document), whole)
        if (setting.key, setting.text) in not_overridden
        if any(setting.argument not in (path_arguments(name) or {}) for name in setting.plugins)
        for location, keys in _GUESSED_KEYS.items()
        if re.fullmatch(keys, setting.key) and setting.text != GENERATED
    ]


def undeclared_path(setting: TextSetting, location: Location) -> BadSetting:
    annotation = "DataPath" if location is Location.DATA else "ModelLocation"
    return BadSetting(
        f"{setting.key}: '{setting.text}' names a file or folder, but no source of "
        f"{' or '.join(setting.plugins)} was found that declares it to be one. Annotate the "
        f"argument as `{setting.argument}: {annotation}`, and add the line `from "
        f"search_spaces.paths import {annotation}`; a sweep that has started still resumes after "
        "that. If the text is to be passed as it is, annotate it with `LiteralString` or `Literal`",
        setting.key,
        setting.text,
    )


def _texts(document: Document, whole: Document) -> list[TextSetting]:
    settings: list[TextSetting] = []
    map_texts(document, settings.append, whole)
    return settings


def _guessed_part(value: Any) -> Any:
    """In the mapping that names a plug-in, only `data` and `fluency` were guessed."""
    if isinstance(value, list):
        return list(map(_guessed_part, value))
    if not isinstance(value, dict):
        return value
    keys = ("name", "data", "fluency") if is_import_path(value.get("name")) else value
    return {key: _guessed_part(inner) for key, inner in value.items() if key in keys}
