"""Making a sweep's relative paths absolute, since its trials run in other working directories."""

# `os.path` answers where `Path` raises: for an unknown user, and for a name that is too long.
# ruff: noqa: PTH111, PTH112

import logging
import os
from glob import glob
from pathlib import Path

from search_spaces.errors import BadSetting
from search_spaces.loading.undeclared_paths import guessed_paths, undeclared_path
from search_spaces.paths import Location
from search_spaces.schema.documents import Document
from search_spaces.schema.find_paths import PathArguments, map_paths
from search_spaces.schema.text_settings import TextSetting


def anchor_paths(
    document: Document, folder: Path, path_arguments: PathArguments, whole: Document
) -> Document:
    """A copy of `document`, which is a part of `whole`, with its paths counted from `folder`."""

    def absolute(key: str, text: str, location: Location) -> str:
        if "://" in text or "\0" in text:  # `expand` refuses a NUL.
            return text
        if _is_too_long(text):
            raise BadSetting(f"{key}: no file or folder can have so long a name", key, text)
        path = folder / os.path.expanduser(text)
        is_hub_id = location is Location.MODEL and not os.path.isdir(path)
        return text if is_hub_id else os.path.realpath(path)

    anchored = map_paths(document, absolute, path_arguments, whole)
    for setting, location in guessed_paths(anchored, path_arguments, whole):
        if _is_relative_path(setting.text, location, folder):
            _stop_or_warn(setting, location, folder)
    return anchored


def _is_relative_path(text: str, location: Location, folder: Path) -> bool:
    if not text or text.startswith("/") or "\0" in text:
        return False
    if location is Location.MODEL:
        return os.path.isdir(folder / os.path.expanduser(text))
    # Data may be a pattern or a prefix, such as `rows/*.csv`, so only its first part must exist.
    return text.startswith("~/") or bool(glob(text.partition("/")[0], root_dir=folder))  # noqa: PTH207


def _stop_or_warn(setting: TextSetting, location: Location, folder: Path) -> None:
    """A method or optimizer may call any argument `encoder`, so it takes more to stop one.

    Its text must be written like a path, and mean another one from the working directory.
    """
    text, error = setting.text, undeclared_path(setting, location)
    is_elsewhere = os.path.realpath(text) != os.path.realpath(folder / os.path.expanduser(text))
    if setting.key.startswith("benchmark.") or ("/" in text and is_elsewhere):
        raise error
    logging.getLogger(__name__).warning("Warning: %s. It is passed as it is written.", error)


def _is_too_long(path: str) -> bool:
    """By Linux's limits, past which even asking whether a path exists is an error."""
    name = path.encode(errors="replace")
    return len(name) > 4095 or any(len(part) > 255 for part in name.split(b"/"))
