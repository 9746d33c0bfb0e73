"""Time and memory: what each trial took, and what pruning saved."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from sweep_service.reporting.charts import Chart, Line, Panel, chart_of
from sweep_service.reporting.families import Family, families, levels, scatter
from sweep_service.reporting.results import CellResult, Group, Results, Spread
from sweep_service.reporting.tables import (
    ABSENT,
    Table,
    count,
    means_note,
    metric_title,
    number,
    rate,
    spread,
)
from sweep_service.scheduling.standings import setting_of
from trainables.store.records import History

_BARS_IN_A_PANEL = 50
_SPAN_FOR_LOG = 30
_TIME = "Times are wall time of the stored steps, without start-up or work lost to a restart."
_MEMORY = "Memory is the peak of any one rank: GPU memory, or else resident memory."


def compute_parts(results: Results) -> Iterator[Chart | Table]:
    yield _chart(results.cells)
    yield _cells_table(results)
    yield _winners_table(results)
    yield _trials_table(results)


def cost_chart(group: Group) -> Chart:
    """Each winner's main score against the time that one run of it takes."""
    key = group.headline[0]
    # A method that ends in no single model may do its learning at the test.
    tests = not all(each.cell.ends_in_a_model for each in group.cells)
    title = "seconds of training and the last test" if tests else "seconds of training"

    def seconds(run: History) -> float:
        return _training(run) + tests * run.steps[-1].score_seconds

    def panel(family: Family) -> Panel:
        lines = []
        for member in family.members:
            runs = [] if member.result.lost else member.result.runs
            lines += scatter(
                member, [(seconds(e), e.metrics[key]) for e in runs if key in e.metrics]
            )
        x = [each for line in lines for each in line.x]
        log = bool(x) and 0 < _SPAN_FOR_LOG * min(x) < max(x)
        lines += levels(group, key) if lines else []
        return Panel(family.title, title, metric_title(group, key), lines, log)

    caption = f"One run of each winner; the faint marks are its seeds. {_TIME}"
    rows = [[panel(each)] for each in families(group)]
    return chart_of("cost", "Score against compute", rows, caption, means_note(group))


def _seconds(runs: Iterable[History]) -> float:
    return sum(step.train_seconds + step.score_seconds for run in runs for step in run.steps)


def _training(run: History) -> float:
    return sum(step.train_seconds for step in run.steps)


def _peak(runs: Iterable[History]) -> str:
    peaks = [step.peak_bytes / 2**30 for run in runs for step in run.steps if step.peak_bytes]
    return number(max(peaks, default=None), ".2f")


def _spared(result: CellResult) -> int:
    """The units left to pruned trials, less a whole run for each that got a second chance."""
    searches = result.standings.searches
    # Optuna's second chances follow all of its draws.
    is_study = result.cell.settings.search.sampler == "optuna"
    draws = result.cell.search_trials if is_study else 0
    pruned, again = set(), 0
    for place, each in enumerate(searches):
        again += place >= draws and setting_of(each.trial) in pruned
        if each.state == "pruned":
            pruned.add(setting_of(each.trial))
    left = sum(each.trial.total - each.done for each in searches if each.state == "pruned")
    return left - result.cell.total * again


def _saved(result: CellResult) -> float:
    """The training that pruned trials were spared, at the cell's pace: some never began."""
    runs = result.standings.histories
    pace = sum(map(_training, runs)) / max(1, sum(each.done for each in runs))
    return pace * _spared(result)


def _chart(cells: Sequence[CellResult]) -> Chart:
    panels = []
    for start in range(0, len(cells), _BARS_IN_A_PANEL):
        own, lines = cells[start : start + _BARS_IN_A_PANEL], []
        for row, result in enumerate(own):
            runs = result.standings.histories
            trained, used = sum(map(_training, runs)) / 60, _seconds(runs) / 60
            for label, shade, ends in (
                ("training", 0, (0, trained)),
                ("scoring", 5, (trained, used)),
                ("saved by pruning (estimate)", 4, (used, used + _saved(result) / 60)),
            ):
                if ends[1] > ends[0]:
                    lines.append(Line(label, ends, [row] * 2, style="bar", shade=shade))
        if lines:
            panels.append(Panel("", "minutes", "", lines, rows=[each.cell.title for each in own]))
    return Chart("compute", "Compute used and saved", panels, "All trials of a cell.", columns=1)


def _cells_table(results: Results) -> Table:
    endings = ("completed", "pruned", "diverged", "failed")

    def row(name: str, runs: Sequence[History], cells: Sequence[CellResult]) -> list[str]:
        states = (count(sum(each.state == state for each in runs)) for state in endings)
        spared = sum(map(_spared, cells))
        alike = len({each.cell.unit for each in cells}) == 1
        units = [count(sum(each.done for each in runs)), count(spared)] if alike else [ABSENT] * 2
        saved = sum(map(_saved, cells)) / 60 if cells else None
        return [name, *states, *units, number(_seconds(runs) / 60, ".2f"), number(saved, ".2f")]

    rows = [row(each.cell.title, each.standings.histories, [each]) for each in results.cells]
    own = [run for each in results.cells for run in each.standings.histories]
    rows.append(row("All cells", own, results.cells))
    others = defaultdict(list)
    for each in (results.histories | results.tasks).values():
        if not each.trial.competes:
            others[each.trial.task or "Reference models"].append(each)
    rows += [row(name, runs, []) for name, runs in others.items()]
    units = {each.cell.unit for each in results.cells}
    unit = f"{units.pop().title() if len(units) == 1 else 'Unit'}s"
    header = ["Cell", *map(str.title, endings), f"{unit} run", f"{unit} saved"]
    header += ["Minutes used", "Minutes saved"]
    note = (
        f"{_TIME} Saved is the training left to pruned trials, less that of running any again, "
        "at their cell's pace."
    )
    return Table(header, rows, note, "compute", "Compute used and saved")


def _winners_table(results: Results) -> Table:
    rows = [
        [
            result.cell.title,
            spread(Spread.of([_training(run) for run in result.runs]), ".1f"),
            number(fmean(sum(step.score_seconds for step in e.steps) for e in result.runs), ".1f"),
            _peak(result.runs),
            ", ".join(dict.fromkeys(filter(None, map(results.reason, result.runs)))) or ABSENT,
        ]
        for result in results.cells
        if result.runs
    ]
    header = ["Cell", "Training, s", "Scoring, s", "Peak GiB", "Stopped by"]
    note = f"One run at the winning rate, as a mean over seeds; memory is their largest. {_MEMORY}"
    return Table(header, rows, note, "winner_costs", "What a winner costs")


def _trials_table(results: Results) -> Table:
    rows, objectives = [], {each.cell.id: each.cell.metric for each in results.cells}
    for run in (results.histories | results.tasks).values():
        trial = run.trial
        score = run.metrics.get(objectives[trial.cell]) if trial.competes else None
        rows.append(
            [
                *(results.name_of(trial), trial.stage, run.state, rate(trial.lr)),
                *(count(trial.seed), count(run.done), count(trial.total), number(score)),
                number(_training(run), ".1f"),
                number(sum(step.score_seconds for step in run.steps), ".1f"),
                *(_peak([run]), results.reason(run) or ABSENT),
            ]
        )
    header = ["Trial", "Stage", "State", "Rate", "Seed", "Done", "Of", "Last objective"]
    header += ["Training, s", "Scoring, s", "Peak GiB", "Reason"]
    return Table(header, rows, f"{_TIME} {_MEMORY}", "trials", "Every trial", folded=True)
