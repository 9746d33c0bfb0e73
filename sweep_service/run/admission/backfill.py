"""Adding bootstrap resamplings to a plug-in benchmark's trials of formats 1 and 2."""

from collections.abc import Callable

from search_spaces.schema.components import PlugIn
from sweep_service.scheduling.ranking import CellRanking
from trainables.benchmarks.sample import SampledBenchmark
from trainables.benchmarks.shared.resampling import encode_resamplings
from trainables.interfaces import Benchmark
from trainables.store.folder import RunFolder
from trainables.store.old_formats.resamplings import write_resamplings
from trainables.store.records import CellRecord


def backfill_resamplings(
    folder: RunFolder, benchmark_of: Callable[[CellRecord], Benchmark]
) -> None:
    """Store the resamplings that finalists lack. A report needs them, but imports no plug-in."""
    cells = [cell for cell in folder.manifest.cells if isinstance(cell.settings.benchmark, PlugIn)]
    histories = folder.histories().values() if cells else ()
    for cell in cells:
        runs = (run for best in CellRanking(cell, histories).finalists for run in best.completed)
        lacking = [run.trial.id for run in runs if not run.steps[-1].resampled]
        if not (lacking and isinstance(benchmark := benchmark_of(cell), SampledBenchmark)):
            continue
        reference, by_trial = folder.reference_examples(cell, benchmark.aggregate), {}
        for trial_id in lacking:
            rows = folder.final_examples(cell, trial_id, benchmark.aggregate)
            by_trial[trial_id] = encode_resamplings(benchmark, rows, reference)
        write_resamplings(folder.files, cell, by_trial)
