"""Sweep files and overrides as YAML text, in which `1e-4` is a number and `${…}` is text.

OmegaConf's containers would parse every `${`, so only its dialect of YAML is used. That is not
public, and this is the one module to import it.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from omegaconf._utils import get_omega_conf_dumper
from omegaconf._yaml import get_yaml_loader

from search_spaces.documents import Document


def from_yaml(text: str) -> Any:
    """Raises `yaml.YAMLError` or `ValueError`. An alias gives a copy of its anchor."""
    # In this dialect, a backslash before a value of three question marks is an escape.
    return _copied(
        yaml.load(text, get_yaml_loader()), lambda own: re.sub(r"\A\\(\\*\?{3})\Z", r"\1", own)
    )


def to_yaml(document: Document) -> str:
    """The text that `from_yaml` reads as this document."""
    escaped = _copied(document, lambda own: re.sub(r"\A(\\+\?{3})\Z", r"\\\1", own))
    return yaml.dump(escaped, Dumper=get_omega_conf_dumper(), allow_unicode=True, sort_keys=False)


def _copied(value: Any, respell: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        if None in value:
            raise ValueError("a key is null or missing")
        return {key: _copied(inner, respell) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_copied(inner, respell) for inner in value]
    if isinstance(value, str):
        return respell(value)
    if not isinstance(value, bool | int | float | bytes | Path | None):
        raise ValueError(f"a setting cannot be a {type(value).__name__}; remove the !!tag")
    return value
