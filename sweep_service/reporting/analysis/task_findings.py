"""What a downstream task shows about a winner, or that it shows nothing."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from search_spaces.schema.metrics import Metric
from sweep_service.reporting.analysis.definitions import as_phrase, task_definition
from sweep_service.reporting.analysis.results import TIE_TOLERANCE, CellResult, Results
from sweep_service.scheduling.race import LOST_STATES
from trainables.store.records import History


def task_findings(results: Results, result: CellResult) -> Iterator[str]:
    """A sentence for each of the cell's tasks that has ended, and that also runs on Original.

    No interval is computed for a task, so a sentence gives scores and never calls one better.
    """
    for task, settings in result.cell.settings.tasks.items():
        if task in summed_up_tasks(result):
            continue
        runs = [run for run in results.tasks_of(result) if run.trial.task == task]
        has_ended = runs and all(run.outcome for run in runs)
        if settings.on_references and has_ended and (text := _finding(result, task, runs)):
            yield f"{task}: {text}"


def summed_up_tasks(result: CellResult) -> list[str]:
    """The attacks, if there are several, which the report leaves to the table of recovery."""
    return list(attacks) if len(attacks := result.cell.attacks) > 1 else []


def beyond_original(results: Results, result: CellResult, task: str) -> tuple[list[str], bool]:
    """The task's main metrics that Original fails, and whether it and the winner fail them all."""
    runs = [run for run in results.tasks_of(result) if run.trial.task == task]
    original = _final_scores([run for run in runs if run.trial.role == "original"])
    main = _main_metrics(result, task, original)
    unable = [key for key, metric in main.items() if _is_unable(metric, original[key])]
    own = _final_scores([run for run in runs if not run.trial.role])
    return unable, bool(main) and not (_able(main, original) or _able(main, own))


def _finding(result: CellResult, task: str, runs: Sequence[History]) -> str:
    by_role = {
        role: [run for run in runs if run.trial.role == role]
        for role in ("original", "retrain", None)
    }
    original, retrain, own = map(_final_scores, by_role.values())
    main = _main_metrics(result, task, original)
    able = _able(main, original) or _able(main, own)
    if main and not able:
        return "Original cannot do this task either, so it does not show what was lost."
    seeds = result.winner.runs[: result.cell.settings.tasks[task].seeds] if result.winner else []
    if any(run.state in LOST_STATES for run in seeds) or (by_role[None] and not own):
        return f"{result.cell.title} has no final score, as a run diverged, failed or ended early."
    if not (able := [key for key in able if key in own]):
        return ""

    def change(key: str) -> float:
        return abs(own[key] - original[key]) / max(abs(own[key]), abs(original[key]), TIE_TOLERANCE)

    key, count = max(able, key=change), len(by_role[None])
    others = f"Original's {original[key]:.3f}"
    others += f" and Retrain's {retrain[key]:.3f}" if key in retrain else ""
    chosen = f"; the largest change of {len(able)} scores" if len(able) > 1 else ""
    chosen += "; a reduced form of the task" * bool(result.cell.tasks[task].reduced)
    return (
        f"{result.cell.title} ends at {own[key]:.3f} in {key}, against {others} "
        f"({count} seed{'s' * (count > 1)}, no interval{chosen}). That is {as_phrase(main[key])}."
    )


def _final_scores(runs: Sequence[History]) -> dict[str, float]:
    """Each metric's last value, as a mean over the runs; none unless they all reached the end."""
    if not runs or any(run.state != "completed" or run.done < run.trial.total for run in runs):
        return {}
    last = [{k: v for step in run.steps for k, v in (step.metrics or {}).items()} for run in runs]
    return {k: fmean(run[k] for run in last) for k in last[0] if all(k in run for run in last)}


def _main_metrics(result: CellResult, task: str, scores: dict[str, float]) -> dict[str, Metric]:
    found = {key: task_definition(result.cell, task, key) for key in scores}
    return {key: metric for key, metric in found.items() if metric and metric.main}


def _able(main: dict[str, Metric], scores: dict[str, float]) -> list[str]:
    return [key for key in main if key in scores and not _is_unable(main[key], scores[key])]


def _is_unable(metric: Metric, score: float) -> bool:
    sign = -1 if metric.better == "lower" else 1
    return metric.unable is not None and sign * (score - metric.unable) <= TIE_TOLERANCE
