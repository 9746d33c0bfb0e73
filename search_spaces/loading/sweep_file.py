"""Reading a preset or a sweep file, with the command line's overrides."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from search_spaces.errors import BadInput, BadSetting, did_you_mean
from search_spaces.loading.anchoring import anchor_paths
from search_spaces.loading.cells import Sweep
from search_spaces.loading.expansion import expand
from search_spaces.loading.lines import check_nesting, check_repeats, ends_in_a_comment, with_line
from search_spaces.loading.plugin_source import path_reader
from search_spaces.loading.task_names import check_switched_off
from search_spaces.loading.yaml_text import from_yaml
from search_spaces.schema.documents import (
    MAX_NESTING,
    Document,
    as_list,
    check_values,
    dotted_items,
    is_within,
    overlaps,
    validate,
    with_values,
)
from search_spaces.schema.find_paths import PathArguments
from search_spaces.schema.sweep import SweepSettings

PRESETS = {path.stem: path for path in sorted(Path(__file__).parents[1].glob("presets/*.yaml"))}
MAX_FILE_BYTES = 1_000_000


def load_sweep(spec: str, overrides: Iterable[str] = ()) -> Sweep:
    """Load and validate `spec`, a preset's name or a file's path, with `key=value` overrides."""
    path, overrides = Path(spec), list(overrides)
    if not os.path.isfile(path):  # noqa: PTH113  (Path's raises on a name that is too long)
        if spec not in PRESETS:
            raise BadInput(
                f"there is no file '{spec}', and it is an {did_you_mean('preset', spec, PRESETS)}"
            )
        path = PRESETS[spec]
    document = {"name": path.stem} | parse_document(path)
    declared = path_reader([str(path.resolve().parent)])
    try:
        return expand(apply_overrides(document, overrides, declared, path.parent), declared)
    except BadSetting as error:
        if path in PRESETS.values():
            raise
        overridden = [word.partition("=")[0].removeprefix("cells.") for word in overrides]
        raise BadInput(with_line(error, path.read_text("utf-8"), spec, overridden)) from None


def parse_document(path: Path) -> Document:
    """A sweep file as it is written: not validated, and with its paths as they were typed."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BadInput(f"{path} is over {MAX_FILE_BYTES:,} bytes, too large for a sweep file")
    try:
        text = path.read_text("utf-8")
        check_nesting(text, str(path))
        document = from_yaml(text)
        if not (document and isinstance(document, dict)):
            raise BadInput(f"{path} must be a mapping of settings; `sweep init` writes an example")
        check_repeats(text, str(path))
        nested = {str(key): value for key, value in document.items()}
        dotted = {key: nested.pop(key) for key in list(nested) if "." in key}
        return with_values(nested, dotted) if dotted else nested
    except RecursionError:
        raise BadInput(f"{path}: its aliases nest over {MAX_NESTING} levels deep") from None
    except BadInput:
        raise
    except (OSError, ValueError, yaml.YAMLError) as error:
        cause = str(error).replace('in "<unicode string>", ', "at ")
        raise BadInput(f"{path} cannot be read as UTF-8 YAML: {cause}") from None


def apply_overrides(
    document: Document,
    overrides: Iterable[str],
    path_arguments: PathArguments | None = None,
    folder: Path | None = None,
) -> Document:
    """Apply `key=value` words, whose paths count from the working directory.

    The document's own paths count from `folder`. Those of a stored sweep are left as they are.
    """
    values, path_arguments = dict(map(_parse_override, overrides)), path_arguments or path_reader()
    # An override may choose the code that decides whether a setting is a path.
    whole = _merge(document, values)
    check_switched_off(document, whole, is_stored=not folder)
    if folder:
        document = anchor_paths(document, folder, path_arguments, whole)
    return _merge(document, anchor_paths(values, Path.cwd(), path_arguments, whole))


def _merge(document: Document, overrides: dict[str, Any]) -> Document:
    """Overrides win over the file and its `per_cell` rules, but change an axis only by name."""
    values = dict(overrides)
    grid = {key: value for key, value in document.items() if key in ("cells", "per_cell")}
    settings = validate(SweepSettings, grid)
    if "cells" in values:
        settings = validate(SweepSettings, grid | {"cells": values.pop("cells") or {}})
    axes = dict(dotted_items(settings.cells))
    for key in [key for key in values if key.startswith("cells.")]:
        axes[key.removeprefix("cells.")] = values.pop(key)
    values = dict(dotted_items(values))
    for axis, listed in axes.items():
        for value in as_list(listed):
            for key, _ in dotted_items(with_values({}, {axis: value})):
                if overlaps(key, values):
                    raise BadInput(
                        f"{key} is set by an axis of this sweep; write cells.{axis}=[…] instead"
                    )
    rules = []
    for rule in settings.per_cell:
        kept = {k: v for k, v in dotted_items(rule.set) if not any(is_within(k, o) for o in values)}
        rules.append({"when": rule.when, "set": kept})
    return with_values(document | {"cells": axes, "per_cell": rules}, values)


def _parse_override(word: str) -> tuple[str, Any]:
    key, equals, text = word.partition("=")
    is_address = "://" in key or "@" in key  # Which may hold a password.
    if is_address or not (key and equals):
        what = "an address" if is_address else f"'{word}'"
        raise BadInput(f"{what} is not an override; write key=value, such as train.epochs=5")
    try:
        check_nesting(text, key)
        value = from_yaml(text)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise BadInput(f"{key}: the value is not YAML; put text in quotes. {error}") from None
    if ends_in_a_comment(text):
        raise BadInput(f"{key}: YAML would drop all from the # on; put the value in quotes")
    check_values(value, key)
    return key, value
