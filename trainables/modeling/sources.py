"""Where a model's files are, pinned to their content. No torch."""

from pathlib import Path

from search_spaces.errors import BadInput
from search_spaces.model import TINY_RANDOM
from search_spaces.weight_files import weight_shapes
from trainables.store.hashing import files_digest
from trainables.store.records import Source

_MODEL_FILES = (".safetensors", ".bin", ".json", ".jinja", ".model", ".txt")


def locate(name: str) -> Source:
    """Pin a folder by its files' hash, or a hub id by its commit."""
    if name == TINY_RANDOM:
        return Source(name=name, digest=name)
    if Path(name).is_dir():
        files = [path for path in Path(name).iterdir() if path.suffix in _MODEL_FILES]
        if "config.json" not in {path.name for path in files}:
            raise BadInput(f"{name} has no config.json; name a folder made by save_pretrained")
        if not {".safetensors", ".bin"} & {path.suffix for path in files}:
            raise BadInput(f"{name} holds no weights; name a folder made by save_pretrained")
        weight_shapes(Path(name))  # Refuses a damaged file.
        return Source(name=name, digest=files_digest(files))

    from huggingface_hub import hf_hub_download

    try:
        commit = Path(hf_hub_download(name, "config.json")).parent.name
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise BadInput(
            f"'{name}' is not a folder and cannot be fetched from the hub ({cause}). "
            "Check the name, the network and `hf auth login`"
        ) from error
    return Source(name=name, revision=commit, digest=commit)
