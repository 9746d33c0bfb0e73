"""Bootstrap resamplings for trials of formats 1 and 2, whose last step stores none.

Resuming such a folder computes them for a plug-in benchmark, and stores them in one file a cell.
"""

from trainables.store.checksums import read_record, write_record
from trainables.store.corruption import CHANGED, CorruptFile, corrupt_file, resume_command
from trainables.store.files.base import Files
from trainables.store.records import CellRecord, Record

_PATH = "cells/{}/resamplings.json"


class _Resamplings(Record):
    by_trial: dict[str, dict[str, str]]


def write_resamplings(files: Files, cell: CellRecord, by_trial: dict[str, dict[str, str]]) -> None:
    write_record(files, _PATH.format(cell.id), _Resamplings(by_trial=by_trial))


def read_resamplings(files: Files, cell: CellRecord) -> dict[str, dict[str, str]]:
    """Trial id → what its last step's `resampled` would hold."""
    path = _PATH.format(cell.id)
    try:
        return read_record(files, path, _Resamplings).by_trial if files.exists(path) else {}
    except CorruptFile:
        raise corrupt_file(files, path, CHANGED, f"run {resume_command(files)}") from None
