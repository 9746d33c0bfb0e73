"""The Compute section: the time and memory that each trial took, and what pruning saved."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from sweep_service.reporting.analysis import costs
from sweep_service.reporting.analysis.results import CellResult, MeanStd, Results
from sweep_service.reporting.parts import tables
from sweep_service.reporting.parts.charts import Chart, Line, Panel
from sweep_service.reporting.parts.labels import TIME_NOTE
from sweep_service.reporting.parts.tables import ABSENT, Table, format_count, format_number
from trainables.store.records import History

_MAX_BARS_PER_PANEL = 50
_MEMORY_NOTE = "Memory is the peak of any one rank: GPU memory, or else resident memory."


def compute_parts(results: Results) -> Iterator[Chart | Table]:
    yield _minutes_chart(results.cells)
    yield _cells_table(results)
    yield _winner_costs_table(results)
    yield _trials_table(results)


def _minutes_chart(all_cells: Sequence[CellResult]) -> Chart:
    panels = []
    for start in range(0, len(all_cells), _MAX_BARS_PER_PANEL):
        cells, lines = all_cells[start : start + _MAX_BARS_PER_PANEL], []
        for row, result in enumerate(cells):
            runs = result.ranking.histories
            trained, used = costs.train_seconds(*runs) / 60, costs.total_seconds(runs) / 60
            for label, color, ends in (
                ("training", 0, (0, trained)),
                ("scoring", 5, (trained, used)),
                ("saved by pruning (estimate)", 4, (used, used + costs.seconds_saved(result) / 60)),
            ):
                if ends[1] > ends[0]:
                    lines.append(Line(label, ends, [row] * 2, style="bar", color_index=color))
        if lines:
            panels.append(Panel("", "minutes", "", lines, rows=[r.cell.title for r in cells]))
    return Chart("compute", "Compute used and saved", panels, "All trials of a cell.", columns=1)


def _cells_table(results: Results) -> Table:
    endings = ("completed", "pruned", "diverged", "failed")

    def row(name: str, runs: Sequence[History], cells: Sequence[CellResult]) -> list[str]:
        states = (format_count(sum(run.state == state for run in runs)) for state in endings)
        counts = costs.units_run(runs), sum(map(costs.units_saved, cells))
        has_one_unit = len({result.cell.unit for result in cells}) == 1
        units = (format_count(count) if has_one_unit else ABSENT for count in counts)
        used = costs.total_seconds(runs) / 60
        saved = sum(map(costs.seconds_saved, cells)) / 60 if cells else None
        return [name, *states, *units, format_number(used, ".2f"), format_number(saved, ".2f")]

    rows = [row(result.cell.title, result.ranking.histories, [result]) for result in results.cells]
    cell_runs = [run for result in results.cells for run in result.ranking.histories]
    rows.append(row("All cells", cell_runs, results.cells))
    other_runs = defaultdict(list)
    for run in (results.histories | results.tasks).values():
        if not run.trial.runs_method:
            other_runs[run.trial.task or "Reference models"].append(run)
    rows += [row(name, runs, []) for name, runs in other_runs.items()]
    units = {result.cell.unit for result in results.cells}
    unit = units.pop().title() if len(units) == 1 else "Unit"
    header = ["Cell", *map(str.title, endings), f"{unit}s run", f"{unit}s saved"]
    header += ["Minutes used", "Minutes saved"]
    note = (
        f"{TIME_NOTE} Saved is the training left to pruned trials, less that of running any again, "
        "at their cell's pace."
    )
    return Table(header, rows, note, "compute", "Compute used and saved")


def _winner_costs_table(results: Results) -> Table:
    rows = [
        [
            result.cell.title,
            tables.format_mean_std(MeanStd.of(list(map(costs.train_seconds, result.runs))), ".1f"),
            format_number(fmean(map(costs.score_seconds, result.runs)), ".1f"),
            format_number(costs.peak_gib(result.runs), ".2f"),
            ", ".join(dict.fromkeys(filter(None, map(results.reason, result.runs)))) or ABSENT,
        ]
        for result in results.cells
        if result.runs
    ]
    header = ["Cell", "Training, s", "Scoring, s", "Peak GiB", "Stopped by"]
    note = "One run at the winning rate, as a mean over seeds; memory is their largest."
    return Table(header, rows, f"{note} {_MEMORY_NOTE}", "winner_costs", "What a winner costs")


def _trials_table(results: Results) -> Table:
    rows, objectives = [], {result.cell.id: result.cell.metric for result in results.cells}
    runs = (results.histories | results.tasks).values()
    searched = list(dict.fromkeys(key for run in runs for key in run.trial.sampled))
    for run in runs:
        trial, sampled = run.trial, run.trial.sampled
        score = run.metrics.get(objectives[trial.cell]) if trial.runs_method else None
        row = [results.trial_name(trial), trial.stage, run.state, tables.format_lr(trial.lr)]
        row += [tables.format_setting(sampled[k]) if k in sampled else ABSENT for k in searched]
        row += [*map(format_count, (trial.seed, run.done, trial.total)), format_number(score)]
        row += [format_number(costs.train_seconds(run), ".1f")]
        row += [format_number(costs.score_seconds(run), ".1f")]
        row += [format_number(costs.peak_gib([run]), ".2f"), results.reason(run) or ABSENT]
        rows.append(row)
    header = ["Trial", "Stage", "State", "Rate", *searched, "Seed", "Done", "Of"]
    used = ("Training, s", "Scoring, s", "Peak GiB")
    header, note = [*header, "Last objective", *used, "Reason"], f"{TIME_NOTE} {_MEMORY_NOTE}"
    return Table(header, rows, note, "trials", "Every trial", folded=True, folded_columns=used)
