"""What a sweep's driver and other commands tell each other, through the run folder."""

from collections.abc import Iterable
from contextlib import suppress

from trainables.store.checksums import read_record, write_record
from trainables.store.corruption import CorruptFile
from trainables.store.files.base import Files
from trainables.store.layout import CANCELLED, PROGRESS
from trainables.store.records import Record


class ProgressRecord(Record):
    """`progress.json`, which each driver rewrites as it goes. No score depends on it."""

    seconds_left: float | None = None
    """About how long the rest would take, at the latest driver's pace."""
    spent_budget: str | None = None
    """The budget that ended the latest run, such as `budget.wall_hours=2`."""


def read_progress(files: Files) -> ProgressRecord:
    with suppress(CorruptFile):
        return read_record(files, PROGRESS, ProgressRecord)
    return ProgressRecord()


def write_progress(files: Files, record: ProgressRecord) -> None:
    write_record(files, PROGRESS, record)


def cancelled_cells(files: Files, cell_ids: Iterable[str]) -> frozenset[str]:
    """Those of `cell_ids` that are cancelled."""
    return frozenset(files.names(CANCELLED)).intersection(cell_ids)


def set_cancelled(files: Files, cell_id: str, is_cancelled: bool) -> None:
    """It needs no lease: a driver only reads these marks, and each is a file of its own."""
    if is_cancelled:
        files.write(f"{CANCELLED}/{cell_id}", "")
    else:
        files.remove(f"{CANCELLED}/{cell_id}")
