"""Whether a sweep's estimated needs fit its machines."""

from collections.abc import Sequence

from search_spaces.loading.cells import Sweep
from search_spaces.planning.disk import disk_bytes
from search_spaces.planning.memory import memory_bytes
from sweep_service.cluster.machine import Machine


def format_gb(size: int) -> str:
    return f"{size / 1e9:.2f} GB"


def estimate_slots(sweep: Sweep, machines: Sequence[Machine]) -> int:
    """How many trials would run at once on these machines."""
    train = sweep.cells[0].settings.train
    gpus = sum(len(machine.gpu_bytes) for machine in machines) if train.device != "cpu" else 0
    ranks = gpus / train.gpus_per_worker or sum(m.cpus for m in machines) / train.cpus_per_worker
    return sweep.max_concurrent or max(1, int(ranks) // train.workers)


def resource_warnings(
    sweep: Sweep, machines: Sequence[Machine], free_disk: int | None
) -> list[str]:
    """Where memory or disk may run out. The needs are estimates, so nothing is refused."""
    warnings, too_large = [], []
    largest_gpu = max((size for machine in machines for size in machine.gpu_bytes), default=0)
    for cell in sweep.cells if machines else ():
        train = cell.settings.train
        if on_gpu := bool(largest_gpu) and train.device != "cpu":
            size, where = int(largest_gpu * train.gpus_per_worker), "its share of the largest GPU"
        else:
            size, where = max(machine.memory_bytes for machine in machines), "the largest machine"
        if (need := memory_bytes(cell, on_gpu)) and need > size:
            too_large.append((need, size, cell.title, where))
    if too_large:
        need, size, title, where = max(too_large)
        others = f" ({len(too_large)} cells in all are too large)" * (len(too_large) > 1)
        warnings.append(
            f"{title} needs about {format_gb(need)} a rank, and {where} has {format_gb(size)}"
            f"{others}; lower train.micro_batch_size, raise train.workers with "
            "train.zero_stage=3, or use LoRA"
        )
    need = disk_bytes(sweep, estimate_slots(sweep, machines), bool(largest_gpu))
    if need and free_disk is not None and need > free_disk:
        warnings.append(
            f"the run folder needs about {format_gb(need)}, and its disk has "
            f"{format_gb(free_disk)} free; choose another --out, or lower search.max_concurrent"
        )
    return warnings
