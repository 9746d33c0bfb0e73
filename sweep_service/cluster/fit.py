"""Whether a sweep's estimated needs fit its machines."""

from collections.abc import Sequence

from search_spaces.cells import Sweep
from search_spaces.footprint import disk_bytes, memory_bytes
from sweep_service.cluster.machine import Machine


def gigabytes(size: int) -> str:
    return f"{size / 1e9:.2f} GB"


def trials_at_once(sweep: Sweep, machines: Sequence[Machine]) -> int:
    train = sweep.cells[0].settings.train
    cards = sum(len(each.gpu_bytes) for each in machines) if train.device != "cpu" else 0
    ranks = cards / train.gpus_per_worker or sum(m.cpus for m in machines) / train.cpus_per_worker
    return sweep.max_concurrent or max(1, int(ranks) // train.workers)


def misfits(sweep: Sweep, machines: Sequence[Machine], free_disk: int | None) -> list[str]:
    """Warnings, not refusals: the needs are estimates."""
    notes = []
    card = max((size for each in machines for size in each.gpu_bytes), default=0)
    for cell in sweep.cells if machines else ():
        train = cell.settings.train
        if card and train.device != "cpu":
            room, where = int(card * train.gpus_per_worker), "its share of the largest GPU"
        else:
            room, where = max(each.memory_bytes for each in machines), "the largest machine"
        if (need := memory_bytes(cell)) and need > room:
            notes.append(
                f"{cell.title} needs about {gigabytes(need)} a rank, and {where} has "
                f"{gigabytes(room)}; lower train.micro_batch_size, raise train.workers, or use LoRA"
            )
    need = disk_bytes(sweep, trials_at_once(sweep, machines))
    if need and free_disk is not None and need > free_disk:
        notes.append(
            f"the run folder needs about {gigabytes(need)}, and its disk has "
            f"{gigabytes(free_disk)} free; choose another --out, or lower search.max_concurrent"
        )
    return notes
