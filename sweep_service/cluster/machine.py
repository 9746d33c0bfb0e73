"""The cores, memory, GPUs and package versions of one machine, read without Ray or torch."""

import platform
import shutil
import socket
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from typing import Self

import psutil

_PACKAGES = "sweep-service torch transformers peft deepspeed ray optuna mlflow"


@dataclass(frozen=True)
class Machine:
    name: str
    cpus: int
    memory_bytes: int
    gpu_bytes: tuple[int, ...]
    """The memory of each GPU."""

    @classmethod
    def here(cls) -> Self:
        memory = psutil.virtual_memory().total
        return cls(socket.gethostname(), psutil.cpu_count() or 1, memory, _gpu_bytes())


def package_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES.split():
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def version_changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """The packages whose version differs, leaving aside a build's suffix such as torch's `+cpu`."""
    return [
        f"{name} {old} → {after.get(name, 'missing')}"
        for name, old in before.items()
        if old.partition("+")[0] != after.get(name, "").partition("+")[0]
    ]


def _gpu_bytes() -> tuple[int, ...]:
    if not shutil.which("nvidia-smi"):
        return ()
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    lines = subprocess.run(query, capture_output=True, text=True).stdout.split("\n")
    return tuple(int(line) * 2**20 for line in lines if line.strip().isdigit())
