"""What `auto` means for the device and the precision."""

from typing import Literal

from search_spaces.errors import BadInput

Device = Literal["cpu", "cuda"]


def chosen_device(setting: str, has_gpu: bool) -> Device:
    if setting == "cuda" and not has_gpu:
        raise BadInput("train.device is cuda, but there is no GPU; set train.device=cpu")
    return "cuda" if has_gpu and setting != "cpu" else "cpu"


def uses_bf16(precision: str, device: str) -> bool:
    return precision == "bf16" or (precision == "auto" and device == "cuda")
