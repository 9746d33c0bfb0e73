"""A model's configuration and parameters, found without the network or torch."""

import json
import os
from functools import cache
from pathlib import Path

from search_spaces.errors import BadInput
from search_spaces.planning.families import Architecture, Config, architecture_in, shapes_in
from search_spaces.planning.published_models import published_config
from search_spaces.planning.weight_files import Shapes, weight_shapes


def model_config(model: str) -> Config:
    """Arguments for transformers' `AutoConfig.for_model`. Empty if the model is unknown.

    They are read from the model's folder or the hub's cache. Failing that, a preset's model has
    the keys that decide its size.
    """
    if not (folder := _folder(model)):
        return published_config(model) or {}
    path = folder / "config.json"
    try:
        config = json.loads(path.read_bytes()) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} cannot be read ({error}); download it again") from None
    return config if isinstance(config, dict) else {}


def model_architecture(model: str) -> Architecture | None:
    return architecture_in(model_config(model))


@cache
def model_shapes(model: str) -> Shapes:
    """Each parameter's shape, with a tied matrix listed once. Empty if the model is unknown."""
    stored = weight_shapes(folder) if (folder := _folder(model)) else {}
    # Files may be half downloaded, or hold a tied matrix twice, so the configuration comes first.
    return shapes_in(model_config(model)) or stored


def _folder(model: str) -> Path | None:
    if os.path.isdir(model):  # noqa: PTH112  (Path's raises on a name that is too long)
        return Path(model)
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "config.json")
    except ValueError:  # It is no hub id either.
        return None
    return Path(config).parent if isinstance(config, str) else None
