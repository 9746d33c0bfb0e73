"""The shapes and types of a model's weights, from its files' headers."""

from collections.abc import Iterator
from pathlib import Path

from safetensors import SafetensorError, safe_open

from search_spaces.errors import BadInput

Shapes = dict[str, tuple[int, ...]]

_FULL_PRECISION = ("F16", "BF16", "F32", "F64")


def weight_shapes(folder: Path) -> Shapes:
    # Older checkpoints also store attention masks, as booleans.
    return {name: shape for name, dtype, shape in _headers(folder) if "F" in dtype}


def quantised_weights(folder: Path) -> dict[str, str]:
    """The type of each weight that is stored as integers, or as floats of under 16 bits."""
    return {
        name: dtype
        for name, dtype, _ in _headers(folder)
        if name.endswith((".weight", ".qweight")) and dtype not in _FULL_PRECISION
    }


def _headers(folder: Path) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    for path in folder.glob("model*.safetensors"):
        try:
            with safe_open(path, "numpy") as file:
                for name in file.keys():  # noqa: SIM118
                    tensor = file.get_slice(name)
                    yield name, tensor.get_dtype(), tuple(tensor.get_shape())
        except (OSError, SafetensorError) as error:
            raise BadInput(
                f"{path} is not a whole safetensors file ({error}); "
                "download it again, with `git lfs pull` if it came from git"
            ) from None
