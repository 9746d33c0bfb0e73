"""The model and rows that the benchmarks share."""

import os
import time
from pathlib import Path

import torch

from search_spaces.schema.model import Template
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.model_cache import ModelCache

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def tofu_folder():
    """TOFU_DATA or ../shared/data/tofu; None means the hub."""
    folder = Path(os.environ.get("TOFU_DATA", Path(__file__).parents[3] / "shared/data/tofu"))
    return str(folder) if folder.is_dir() else None


def load(name=SMOLLM, template=None):
    return ModelCache(torch.device("cpu")).load(
        locate_model(name), template or Template(), False, False
    )


def cpu_seconds(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result
