"""What a worker's machine needs before it can run a trial on a GPU.

Each check returns what it found, or raises `BadInput` with what to do. None shows the token.
"""

import ctypes
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import huggingface_hub as hub
import torch
from huggingface_hub import constants
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

from search_spaces.errors import BadInput
from trainables.store.records import ModelSource

# In the order in which transformers prefers them.
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
# The first Linux driver for each major version of CUDA.
_FIRST_DRIVER = {11: 450, 12: 525, 13: 580}


def check_driver() -> str:
    """The driver must be of the major version of CUDA that torch was built for, or a later one."""
    driver, build, name = driver_cuda_version(), torch.version.cuda, f"torch {torch.__version__}"
    if not driver:
        raise BadInput(
            "Ray counts a GPU here, but there is no GPU with a working NVIDIA driver; run "
            "nvidia-smi, give a container its GPUs, and check Ray's --num-gpus"
        )
    runs = f"the driver runs CUDA {driver[0]}.{driver[1]}"
    if not build:
        raise BadInput(f"{runs}, but {name} is built without CUDA; install a CUDA build")
    if (major := int(build.partition(".")[0])) > driver[0]:
        newer = (
            f"driver {_FIRST_DRIVER[major]} or later" if major in _FIRST_DRIVER else "a newer one"
        )
        raise BadInput(
            f"{runs}, but {name} is built for CUDA {build}; install {newer}, or a build of torch "
            f"for CUDA {driver[0]}"
        )
    return f"{runs}, and {name} is built for {build}"


def driver_cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver runs, counting any forward compatibility package."""
    try:
        library, version = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return None
    if library.cuDriverGetVersion(ctypes.byref(version)) or not version.value:
        return None
    return version.value // 1000, version.value % 1000 // 10


def check_token(models: Sequence[ModelSource]) -> str:
    """The hub must let this machine download each model that it does not have."""
    for model in (absent := _absent(models)):
        try:
            hub.HfApi().auth_check(model.name)
        except (GatedRepoError, RepositoryNotFoundError):
            if hub.get_token():
                raise BadInput(
                    f"the Hugging Face token here gives no access to {model.name}; accept the "
                    "model's terms with that account, or use another token"
                ) from None
            raise BadInput(
                f"{model.name} is gated or private, and there is no Hugging Face token here; set "
                "HF_TOKEN before Ray starts, or run `hf auth login`"
            ) from None
        except Exception as error:  # Its words may quote a malformed token.
            raise BadInput(
                f"{model.name} is not in the cache here, and the hub does not answer "
                f"({type(error).__name__}); check the network, HF_TOKEN and HF_HUB_OFFLINE, or "
                "download the model first"
            ) from None
    names = ", ".join(model.name for model in absent)
    return f"{names} can be downloaded" if absent else "no model has to be downloaded"


def check_disk(models: Sequence[ModelSource]) -> str:
    """The hub's cache must have room for the models that it lacks."""
    cache = Path(constants.HF_HUB_CACHE).absolute()
    free = shutil.disk_usage(next(path for path in (cache, *cache.parents) if path.exists())).free
    needed = sum(map(_download_bytes, _absent(models)))
    found = f"{needed / 1e9:.2f} GB to download, and {free / 1e9:.2f} GB free in {cache}"
    if needed > free:
        raise BadInput(f"{found}; make room, or set HF_HOME to a larger disk before Ray starts")
    return found


def _absent(models: Sequence[ModelSource]) -> list[ModelSource]:
    """Only a model from the hub has a revision."""
    return [model for model in models if model.revision and not _has_weights(model)]


def _has_weights(model: ModelSource) -> bool:
    def cached(file: str) -> str | None:
        path = hub.try_to_load_from_cache(model.name, file, revision=model.revision)
        return path if isinstance(path, str) else None

    for file in _WEIGHT_FILES:
        if cached(file):
            return True
        if index := cached(f"{file}.index.json"):
            return all(
                map(cached, set(json.loads(Path(index).read_bytes())["weight_map"].values()))
            )
    return False


def _download_bytes(model: ModelSource) -> int:
    try:
        info = hub.HfApi().model_info(model.name, revision=model.revision, files_metadata=True)
    except Exception as error:  # As in `check_token`.
        cause = type(error).__name__
        raise BadInput(f"the hub does not give the size of {model.name} ({cause})") from None
    for stem, suffix in (file.split(".") for file in _WEIGHT_FILES):
        files = [f for f in info.siblings or () if Path(f.rfilename).match(f"{stem}*.{suffix}")]
        if sizes := [file.size or 0 for file in files if "/" not in file.rfilename]:
            return sum(sizes)
    return 0
