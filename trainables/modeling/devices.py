"""Choosing the device and the precision, and preparing a process to compute."""

import ctypes
import platform
from typing import Literal

from search_spaces.errors import BadInput
from search_spaces.schema.train import Train

Device = Literal["cpu", "cuda"]


def select_device(setting: str, has_gpu: bool) -> Device:
    if setting == "cuda" and not has_gpu:
        raise BadInput("train.device is cuda, but there is no GPU; set train.device=cpu")
    return "cuda" if has_gpu and setting != "cpu" else "cpu"


def scores_in_bf16(train: Train, trains_in_bf16: bool) -> bool:
    """An adapter is scored in float32, and so is all that it is compared with; see precision.py."""
    return trains_in_bf16 and not train.lora


def release_freed_memory() -> None:
    """Undo what earlier work left of `keep_freed_memory`, so that resident memory is in use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def keep_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back to the kernel.

    Faulting the same pages in again takes about a tenth of a step on CPU. This affects the whole
    process, so only the service's own processes call it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4  # From malloc.h.
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(most_mappings, 0)
