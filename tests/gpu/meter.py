"""Time and peak memory of work on a device."""

import gc
import threading
import time
from contextlib import contextmanager

import psutil
import torch

from trainables.modeling.devices import release_freed_memory

# Dense bfloat16 FLOPs a second from NVIDIA's data sheets, by a part of the card's name.
_PEAK_RATES = {"H100 80GB HBM3": 989e12, "H100 PCIe": 756e12, "NVIDIA H200": 989e12, "A100": 312e12}


def device_name(device):
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"


def timed(device, work):
    """Its seconds and its result. On CPU they are the process's, so that other work counts less."""

    def now():
        if device.type == "cpu":
            return time.process_time()
        torch.cuda.synchronize(device)
        return time.perf_counter()

    start = now()
    result = work()
    return now() - start, result


def peak_rate(device):
    """FLOPs a second, and where the figure is from."""
    name = device_name(device)
    for part, rate in _PEAK_RATES.items():
        if part in name and "NVL" not in name:
            return rate, "the data sheet"
    size, dtype = (8192, torch.bfloat16) if device.type == "cuda" else (1024, torch.float32)
    matrix = torch.randn(size, size, dtype=dtype, device=device)
    seconds = min(timed(device, lambda: matrix @ matrix)[0] for _ in range(5))
    return 2 * size**3 / seconds, "a large matrix product"


@contextmanager
def peak_memory(device):
    """Yields a function that gives the peak so far: of a GPU's tensors, or of the whole process."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
        yield lambda: torch.cuda.max_memory_allocated(device)
        return
    release_freed_memory()
    process, ended = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def sample():
        while not ended.wait(0.01):
            samples.append(process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield lambda: max(samples)
    finally:
        ended.set()
