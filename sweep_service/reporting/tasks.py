"""Downstream tasks and diagnostics, from the metrics that their steps hold."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sweep_service.reporting.charts import Chart, Line, Panel, chart_of
from sweep_service.reporting.families import Family, Model, families, in_order, levels, lines_of
from sweep_service.reporting.results import CellResult, Group, Results, losses, spreads
from sweep_service.reporting.tables import (
    ABSENT,
    SIGNIFICANT,
    Missing,
    Table,
    count,
    metric_title,
    missing,
    reduced_note,
    seed_count,
    spread,
)
from sweep_service.scheduling.standings import LOST
from trainables.store.folder import RunFolder
from trainables.store.records import History

_OVER_SEEDS = (
    "Mean ± standard deviation over seeds. Where one seed diverged, failed or stopped, "
    "there is no mean from that point on."
)


@dataclass(frozen=True)
class _Found:
    """One task's ended runs in a group."""

    folder: RunFolder
    group: Group
    by_family: list[tuple[Family, list[Model]]]
    note: str

    @property
    def models(self) -> list[Model]:
        distinct = {model.name: model for _, own in self.by_family for model in own}
        return sorted(distinct.values(), key=lambda model: not model.role)

    @property
    def names(self) -> list[list[str]]:
        """Of its metrics, split at the slashes."""
        keys = (key for model in self.models for run in model.runs for key in _latest(run))
        return [key.split("/") for key in dict.fromkeys(keys)]

    def chart(
        self,
        name: str,
        title: str,
        row: Callable[[Family, list[Model]], Iterable[Panel]],
        more: str,
    ) -> Chart:
        rows = [row(*each) for each in self.by_family]
        return chart_of(name, title, rows, f"{more} {_OVER_SEEDS}", self.note)


def task_parts(folder: RunFolder, results: Results, group: Group) -> Iterator[Chart | Table]:
    for name in dict.fromkeys(key for result in group.cells for key in result.cell.tasks):
        records = (result.cell.tasks.get(name) for result in group.cells)
        reduced = tuple(dict.fromkeys(note for each in records if each for note in each.reduced))
        found = _Found(folder, group, _models(results, group, name), reduced_note(reduced))
        if any("/".join(each) in group.headline for each in found.names):
            found = replace(found, note=reduced_note(tuple(dict.fromkeys(reduced + group.reduced))))
        if lost := "; ".join(f"{e.name} ({losses(e.lost)})" for e in found.models if e.lost):
            found = replace(
                found, note=f"No mean, for lack of a model: {lost}. {found.note}".strip()
            )
        if found.models:
            yield from _PARTS.get(name, lambda _: ())(found)
            yield _table(name, found)


def _models(results: Results, group: Group, task: str) -> list[tuple[Family, list[Model]]]:
    own = {
        result: [each for each in results.tasks_of(result) if each.trial.task == task]
        for result in group.cells
    }
    references = {e.trial.id: e.trial.role for runs in own.values() for e in runs if e.trial.role}
    # Cells with other rows to forget, or other settings of the task, have their own references.
    shared = len(references) == len(set(references.values()))
    names: dict[str, str] = {}
    found = []
    for family in families(group):
        models: dict[str, Model] = {}
        for member in family.members:
            title = member.result.cell.title
            ended = [each for each in own[member.result] if each.outcome]
            for run in ended:
                if role := run.trial.role:
                    name = role.title() if shared else f"{role.title()}, as for {title}"
                    name = names.setdefault(run.trial.id, name)
                    models[name] = Model(name, name, [run], role, None if shared else member.shade)
            if runs := [each for each in ended if not each.trial.role]:
                lost = _lost(member.result, task)
                models[title] = Model(title, member.label, runs, shade=member.shade, lost=lost)
        found.append((family, sorted(models.values(), key=lambda model: bool(model.role))))
    return found


def _lost(result: CellResult, task: str) -> list[History]:
    """The seeds that the task was to run on, had their training ended in a model."""
    asked = result.winner.runs[: result.cell.settings.tasks[task].seeds] if result.winner else ()
    return [run for run in asked if run.state in LOST]


def _latest(run: History) -> dict[str, float]:
    return {key: value for step in run.steps for key, value in (step.metrics or {}).items()}


def _along(run: History, x: str, y: str) -> list[tuple[float, float]]:
    steps = ({"epoch": step.epoch or 0} | (step.metrics or {}) for step in run.steps)
    return [(each[x], each[y]) for each in steps if x in each and y in each]


def _numbered(run: History, before: str, after: str = "") -> list[tuple[float, float]]:
    """The metrics named `before`, a number, `after`."""
    found = (
        (key.removeprefix(before).removesuffix(after), value)
        for key, value in _latest(run).items()
        if key.startswith(before) and key.endswith(after)
    )
    return sorted((int(x), value) for x, value in found if x.isdecimal())


def _table(name: str, found: _Found) -> Table:
    """Where a task follows training, a row for each epoch, up to the first that a seed lacks."""
    steps = (step for model in found.models for run in model.runs for step in run.steps)
    by_epoch = any(step.epoch is not None for step in steps)
    keys, rows = ["/".join(each) for each in found.names], []
    for model in found.models:
        for epoch, reached, short in _stages(model, by_epoch):
            # Some of a task's scores may be whole although it ended early: those that all have.
            scores = spreads(reached) if not model.lost and len(reached) == len(model.runs) else {}
            gap = missing(model.lost) or _why_short(short)
            whole = len(model.runs) - len(short)
            seeds = ABSENT if model.role else seed_count(whole, len(short) + len(model.lost))
            entries = [
                gap if gap and key not in scores else spread(scores.get(key), SIGNIFICANT)
                for key in keys
            ]
            rows.append([model.name, *[epoch] * by_epoch, seeds, *(entries if keys else [gap])])
    keys = keys or ["Result"]
    header, note = ["Model", *["Epoch"] * by_epoch, "Seeds", *keys], f"{_OVER_SEEDS} {found.note}"
    table = Table(header, rows, note.strip(), name, f"Results of {name}", labels=1 + by_epoch)
    return replace(table, folded=name in _PARTS)


def _stages(
    model: Model, by_epoch: bool
) -> Iterator[tuple[str, list[dict[str, float]], list[History]]]:
    """For each row: its epoch, the scores of the seeds that have any, and the seeds that ended."""
    short = [run for run in model.runs if run.state in LOST or run.done < run.trial.total]
    if model.lost or not by_epoch:
        yield ABSENT, list(map(_latest, model.runs)), short
        return
    shared = list(zip(*(run.steps for run in model.runs), strict=False))
    for steps in shared:
        yield count(steps[0].epoch or 0), [step.metrics or {} for step in steps], []
    if short := [run for run in short if len(run.steps) == len(shared)]:
        yield f"after {shared[-1][0].epoch or 0}" if shared else count(0), [], short


def _why_short(runs: Sequence[History]) -> Missing:
    words = (run.state if run.state in LOST else "ended early" for run in runs)
    return Missing(", ".join(dict.fromkeys(words)))


def _relearning(found: _Found) -> Iterator[Chart]:
    def row(family: Family, models: list[Model]) -> Iterator[Panel]:
        for rows in ("relearned", "unseen"):
            lines = lines_of(models, partial(_along, x="epoch", y=f"es_{rows}"))
            title = family.titled(f"{rows} rows")
            yield Panel(title, "epoch of relearning", "extraction strength", lines)

    more = "Fine-tuning on part of the forget set; the unseen rows are the rest of it."
    yield found.chart("relearning", "Relearning", row, more)


def _long_context(found: _Found) -> Iterator[Chart]:
    names = [each for each in found.names if len(each) > 2 and each[-2].isdecimal()]
    lengths: dict[str, set[int]] = {}
    for *benchmark, length, _ in names:
        lengths.setdefault("/".join(benchmark), set()).add(int(length))

    def row(family: Family, models: list[Model]) -> Iterator[Panel]:
        for benchmark, tried in lengths.items():
            own = {each[-1] for each in names if "/".join(each[:-2]) == benchmark}
            score = "perplexity" if "perplexity" in own else "accuracy"
            points = partial(_numbered, before=f"{benchmark}/", after=f"/{score}")
            lines = lines_of(models, points)
            runs = (run for model in models for run in model.runs)
            counts = (e for run in runs for e in _numbered(run, f"{benchmark}/", "/beyond_window"))
            if beyond := sorted({length for length, rows in counts if rows}):
                lines.append(Line("rows beyond the model's window", beyond, style="beyond"))
            ticks = {float(each): str(each) for each in tried}
            yield Panel(family.titled(benchmark), "tokens", score, lines, min(tried) > 0, ticks)

    more = "Rows beyond the model's window are not scored; the table counts them."
    yield found.chart("long_context", "Long context, by length", row, more)


def _covariance(found: _Found) -> Iterator[Chart]:
    projections, estimates = (in_order(each[part] for each in found.names) for part in (0, -1))

    def panel(model: Model, projection: str) -> Panel:
        lines = [
            replace(line, label=estimate, shade=shade)
            for shade, estimate in enumerate(estimates)
            if (line := model.line(partial(_along, x="epoch", y=f"{projection}/{estimate}")))
        ]
        return Panel(f"{model.name}: {projection}", "epoch", "cosine", lines)

    rows = [[panel(model, each) for each in projections] for model in found.models]
    caption = "The cosine between the gradients' second moment and each approximation of it."
    yield chart_of(
        "covariance", "Covariance alignment", rows, f"{caption} {_OVER_SEEDS}", found.note
    )


def _selectivity(found: _Found) -> Iterator[Chart]:
    def row(family: Family, models: list[Model]) -> Iterator[Panel]:
        for name in in_order(each[0] for each in found.names):
            lines = lines_of(models, partial(_numbered, before=f"{name}/"))
            yield Panel(family.title, "block", name.replace("_", " "), lines)

    yield found.chart("selectivity", "Block selectivity", row, "Blocks are counted from 0.")


def _trajectories(found: _Found) -> Iterator[Chart]:
    paths = _weight_paths(found.folder, [model.runs[0] for model in found.models])

    def row(family: Family, models: list[Model]) -> Iterator[Panel]:
        for x, y in (
            ("steps", "objective"),
            ("seconds", "objective"),
            ("retain_nll", "forget_nll"),
        ):
            lines = lines_of(models, partial(_along, x=x, y=y))
            # A path that turns back has no band.
            lines = [replace(each, std=()) for each in lines] if x == "retain_nll" else lines
            yield Panel(family.titled(y), x, "", lines)
        firsts = [replace(model, runs=model.runs[:1], lost=()) for model in models]
        lines = lines_of(firsts, lambda run: paths.get(run.trial.id, ()))
        yield Panel(family.titled("weights"), "first component", "second component", lines)

    more = "The weights' paths start at 0: the first seed's, under one PCA of all winners."
    yield found.chart("trajectories", "Trajectories", row, more)


def _weight_paths(
    folder: RunFolder, runs: Sequence[History]
) -> dict[str, list[tuple[float, float]]]:
    changes = {}
    for run in runs:
        own = folder.trial(run.trial.id)
        rows = [row for step in run.steps if step.examples for row in own.examples(step)]
        changes[run.trial.id] = np.array([row["change"] for row in rows])
    changes = {name: each for name, each in changes.items() if each.size}
    if len({each.shape[1] for each in changes.values()}) != 1:
        return {}
    points = np.concatenate(list(changes.values()))
    axes = np.linalg.svd(points - points.mean(0), full_matrices=False).Vh[:2]
    # A component's sign is arbitrary, and would differ between builds of LAPACK.
    axes *= np.where((points @ axes.T).sum(0) < 0, -1, 1)[:, None]
    return {k: list(map(tuple, each @ axes.T)) for k, each in changes.items() if len(axes) == 2}


def _matched_time(found: _Found) -> Iterator[Chart]:
    group, key = found.group, found.group.headline[0]

    def row(family: Family, models: list[Model]) -> Iterator[Panel]:
        lines = lines_of(models, partial(_along, x="seconds", y=key))
        lines += levels(group, key) if lines else []
        yield Panel(family.title, "seconds of training", metric_title(group, key), lines)

    more = "Each winner, trained again for longer. Its time depends on what else the machine ran."
    yield found.chart("matched_time", "Score at matched time", row, more)


_PARTS: dict[str, Callable[[_Found], Iterable[Chart]]] = {
    "relearning": _relearning,
    "long_context": _long_context,
    "covariance": _covariance,
    "selectivity": _selectivity,
    "trajectories": _trajectories,
    "matched_time": _matched_time,
}
