"""Reading a preset or a sweep file, with the command line's overrides."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml

from search_spaces.cells import Sweep, expand
from search_spaces.documents import (
    COMPONENTS,
    MAX_NESTING,
    Document,
    as_list,
    assigned,
    check_values,
    leaves,
    validated,
    within,
)
from search_spaces.errors import BadInput, unknown
from search_spaces.lines import check_nesting, check_repeats, ends_in_a_comment, located
from search_spaces.model import TINY_RANDOM
from search_spaces.settings import GENERATED
from search_spaces.sweep import Outline
from search_spaces.yaml_text import from_yaml

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.yaml"))}
MAX_FILE_BYTES = 1_000_000

# Models, which may also be hub ids.
_MODEL_KEY = re.compile(
    r"(model\.(base|original|retrain)|benchmark\.fluency|\.(encoder|judge|tokenizer))$"
)
# A plug-in method's own `data` is its to interpret.
_DATA_KEY = re.compile(
    r"(benchmark|downstream|method\.guard)(\..+)?\.(data|filler)$"
    r"|benchmark\.(forget|retain|holdout|forget_manifest)$"
)


def load_sweep(spec: str, overrides: Iterable[str] = ()) -> Sweep:
    """Load and validate `spec`, a preset's name or a file's path."""
    path = Path(spec)
    if not os.path.isfile(path):  # noqa: PTH113  (Path's raises on a name that is too long)
        if spec not in PRESETS:
            raise BadInput(
                f"there is no file '{spec}', and it is an {unknown('preset', spec, PRESETS)}"
            )
        path = PRESETS[spec]
    document, overrides = {"name": path.stem} | read_document(path), list(overrides)
    try:
        return expand(overridden(document, overrides))
    except BadInput as error:
        if path in PRESETS.values():
            raise
        given = [word.partition("=")[0].removeprefix("cells.") for word in overrides]
        raise BadInput(located(str(error), path.read_text("utf-8"), spec, given)) from None


def read_document(path: Path) -> Document:
    """A sweep file, whose paths count from its folder."""
    return _anchored(parse_document(path), path.parent)


def parse_document(path: Path) -> Document:
    """A sweep file as it is written."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BadInput(f"{path} is over {MAX_FILE_BYTES:,} bytes, too large for a sweep file")
    try:
        text = path.read_text("utf-8")
        check_nesting(text, str(path))
        document = from_yaml(text)
        if not (document and isinstance(document, dict)):
            raise BadInput(f"{path} must be a mapping of settings; `sweep init` writes an example")
        check_repeats(text, str(path))
        given = {str(key): value for key, value in document.items()}
        dotted = {key: given.pop(key) for key in list(given) if "." in key}
        return assigned(given, dotted) if dotted else given
    except RecursionError:
        raise BadInput(f"{path}: its aliases nest over {MAX_NESTING} levels deep") from None
    except BadInput:
        raise
    except (OSError, ValueError, yaml.YAMLError) as error:
        cause = str(error).replace('in "<unicode string>", ', "at ")
        raise BadInput(f"{path} cannot be read as UTF-8 YAML: {cause}") from None


def overridden(document: Document, overrides: Iterable[str]) -> Document:
    """Apply `key=value` words. They also win over what `per_cell` sets."""
    values = dict(_parse(word) for word in overrides)
    outline = validated(Outline, {k: v for k, v in document.items() if k in ("cells", "per_cell")})
    axes = dict(leaves(outline.cells))
    if "cells" in values:
        axes = dict(leaves(validated(Outline, {"cells": values.pop("cells") or {}}).cells))
    for key in [key for key in values if key.startswith("cells.")]:
        axes[key.removeprefix("cells.")] = values.pop(key)
    values = dict(leaves(values))
    for axis, listed in axes.items():
        for value in as_list(listed):
            for key, _ in leaves(assigned({}, {axis: value})):
                if any(within(key, given) or within(given, key) for given in values):
                    raise BadInput(
                        f"{key} is set by an axis of this sweep; write cells.{axis}=[…] instead"
                    )
    rules = [
        {
            "when": rule.when,
            "set": {k: v for k, v in leaves(rule.set) if not any(within(k, o) for o in values)},
        }
        for rule in outline.per_cell
    ]
    return assigned(document | {"cells": axes, "per_cell": rules}, values)


def _parse(word: str) -> tuple[str, Any]:
    key, equals, text = word.partition("=")
    is_address = "://" in key or "@" in key  # Which may hold a password.
    if is_address or not (key and equals):
        shown = "an address" if is_address else f"'{word}'"
        raise BadInput(f"{shown} is not an override; write key=value, such as train.epochs=5")
    try:
        check_nesting(text, key)
        value = from_yaml(text)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise BadInput(f"{key}: the value is not YAML; put text in quotes. {error}") from None
    if ends_in_a_comment(text):
        raise BadInput(f"{key}: YAML would drop all from the # on; put the value in quotes")
    check_values(value, key)
    return key, _anchored(value, Path.cwd(), key)


def is_data(key: str) -> bool:
    return bool(_DATA_KEY.search(key))


def with_paths(value: Any, change: Callable[[str, str], Any], key: str = "") -> Any:
    """A copy of a document, with `change(key, text)` for every text that may be a local path."""
    if isinstance(value, dict) and key.endswith(COMPONENTS) and ":" in str(value.get("name")):
        # A plug-in's other arguments are its own to interpret.
        paths = {k: value[k] for k in ("data", "fluency") if k in value}
        return value | with_paths(paths, change, key)
    if isinstance(value, dict):
        return {k: with_paths(v, change, f"{key}.{k}") for k, v in value.items()}
    if isinstance(value, list):
        return [with_paths(item, change, key) for item in value]
    is_path = isinstance(value, str) and (is_data(key) or _MODEL_KEY.search(key))
    return change(key, value) if is_path and value not in (GENERATED, TINY_RANDOM) else value


def without_locations(settings: Document, section: str) -> Document:
    """For a key, in which the rows' own hashes make their whereabouts irrelevant."""
    return with_paths(settings, lambda key, text: "" if is_data(key) else text, section)


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """Make local paths absolute, since ranks run in other working directories."""

    def absolute(key: str, text: str) -> str:
        if "\0" in text:
            return text  # `expand` refuses it, and the complaint then names its line.
        if "://" not in text and _is_too_long(text):
            raise BadInput(f"{key.lstrip('.')}: no file or folder can have so long a name")
        path = folder / os.path.expanduser(text)  # noqa: PTH111  (Path's raises on an unknown user)
        # These are never hub ids, so a missing one is named in full.
        is_local = key.endswith((".data", ".filler", "_manifest"))
        found = os.path.exists(path) if is_data(key) else os.path.isdir(path)  # noqa: PTH110, PTH112
        return os.path.realpath(path) if is_local or found else text

    return with_paths(value, absolute, key)


def _is_too_long(path: str) -> bool:
    """By Linux's limits, past which even asking whether a path exists is an error."""
    name = path.encode(errors="replace")
    return len(name) > 4095 or any(len(part) > 255 for part in name.split(b"/"))
