"""The shapes of a model's weights, from its files' headers."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from search_spaces.errors import BadInput

Shapes = dict[str, tuple[int, ...]]


def weight_shapes(folder: Path) -> Shapes:
    shapes: Shapes = {}
    for path in folder.glob("model*.safetensors"):
        try:
            with safe_open(path, "numpy") as file:
                tensors = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118
                # Older checkpoints also store attention masks, as booleans.
                shapes |= {
                    k: tuple(v.get_shape()) for k, v in tensors.items() if "F" in v.get_dtype()
                }
        except (OSError, SafetensorError) as error:
            raise BadInput(
                f"{path} is not a whole safetensors file ({error}); "
                "download it again, with `git lfs pull` if it came from git"
            ) from None
    return shapes
