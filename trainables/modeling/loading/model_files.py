"""Reading single files of a model's folder or hub repository, and checking them. No torch."""

import json
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.planning.weight_files import quantised_weights
from search_spaces.schema.documents import dotted_items

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"


def model_file(name: str, revision: str | None, file: str) -> Path | None:
    """A local path to the model's file, or None if it has none of that name."""
    if Path(name).is_dir():
        return path if (path := Path(name, file)).is_file() else None

    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    try:
        # At a commit, the cache also knows which files do not exist.
        if revision and (cached := try_to_load_from_cache(name, file, revision=revision)):
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(name, file, revision=revision))
    except EntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise not_found_error(name, error) from error


def not_found_error(name: str, error: Exception) -> BadInput:
    cause = str(error).strip().partition("\n")[0]
    return BadInput(
        f"'{name}' is not a folder and cannot be fetched from the hub ({cause}). "
        "Check the name, the network and `hf auth login`"
    )


def model_json(name: str, revision: str | None, file: str) -> dict[str, Any]:
    """Empty if the model has no such file."""
    if not (path := model_file(name, revision, file)):
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise BadInput(f"{path} is not a JSON object ({error}); save the model again") from None


def check_plain_weights(name: str, revision: str | None) -> None:
    """Refuse a model that transformers would load as something other than its float weights."""
    if model_file(name, revision, ADAPTER_CONFIG):
        raise adapter_beside_weights(name)
    config = dict(dotted_items(model_json(name, revision, CONFIG)))
    if cause := _quantisation(name, config):
        raise BadInput(
            f"{name} is quantised ({cause}), and only full-precision weights can be trained and "
            "scored; name the checkpoint that it was made from"
        )
    for key, value in config.items():
        if key.endswith("_implementation") and "/" in str(value):
            raise BadInput(
                f"{name} asks for code from the hub ({key} is {value} in its {CONFIG}), which is "
                "never run; remove that entry"
            )


def adapter_beside_weights(name: str) -> BadInput:
    return BadInput(
        f"{name} holds both a whole model and an adapter ({ADAPTER_CONFIG}), and nothing says "
        "whether the weights already include it. If they do, use a copy without the adapter_* "
        "files; if not, merge the adapter with peft and save the result to a new folder"
    )


def _quantisation(name: str, config: dict[str, Any]) -> str | None:
    """`config` has dotted keys. MLX writes `quantization`, and all others `quantization_config`."""
    for key, value in config.items():
        for section in {"quantization_config", "quantization"} & set(key.split(".")):
            if value:
                method = config.get("quantization_config.quant_method")
                return f"its {CONFIG} has a {section}" + (f", for {method}" if method else "")
    dtypes = quantised_weights(Path(name))
    return next((f"{weight} is stored as {dtype}" for weight, dtype in dtypes.items()), None)
