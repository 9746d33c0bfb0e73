"""Resamplings for a plug-in benchmark's trials that ended before trials stored their own."""

from collections.abc import Callable
from functools import partial

from search_spaces.settings import PlugIn
from sweep_service.scheduling.standings import Standings
from trainables.benchmarks.resampling import stored_resamplings
from trainables.benchmarks.sample import SampledBenchmark
from trainables.interfaces import Benchmark
from trainables.store.checksums import read_record, write_record
from trainables.store.damage import CHANGED, Damaged, damaged, resume_command
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, Record
from trainables.store.unverified import final_examples


class _Resamplings(Record):
    by_trial: dict[str, dict[str, str]]


def store_late_resamplings(
    folder: RunFolder, benchmark_of: Callable[[CellRecord], Benchmark]
) -> None:
    """For a driver, which has the plug-in's code."""
    cells = [each for each in folder.manifest.cells if isinstance(each.settings.benchmark, PlugIn)]
    histories = folder.histories().values() if cells else ()
    for cell in cells:
        runs = (run for each in Standings(cell, histories).finalists for run in each.completed)
        lacking = [run for run in runs if not run.steps[-1].resampled]
        if not (lacking and isinstance(benchmark := benchmark_of(cell), SampledBenchmark)):
            continue
        against = cell.references.get(cell.against)
        scored_by = against.scored_by if against else None
        read = partial(final_examples, folder, aggregate=benchmark.aggregate, against=scored_by)
        reference = read(scored_by) if scored_by else None
        rows = {run.trial.id: read(run.trial.id) for run in lacking}
        found = {name: stored_resamplings(benchmark, own, reference) for name, own in rows.items()}
        write_record(folder.files, _path(cell), _Resamplings(by_trial=found))


def late_resamplings(folder: RunFolder, cell: CellRecord) -> dict[str, dict[str, str]]:
    """Trial → what its last step's `resampled` would hold."""
    if not folder.files.exists(_path(cell)):
        return {}
    try:
        return read_record(folder.files, _path(cell), _Resamplings).by_trial
    except Damaged:
        way_out = f"run {resume_command(folder.files)}"
        raise damaged(folder.files, _path(cell), CHANGED, way_out) from None


def _path(cell: CellRecord) -> str:
    return f"cells/{cell.id}/resamplings.json"
