"""The descriptions of the sweep's run and of each cell's.

MLflow reads a description as Markdown, but leaves a block of HTML as it is. Each is therefore one
such block on one line, in which escaping for HTML is all that users' text needs.
"""

import html
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import le

from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.parts.tables import format_number
from sweep_service.tracking import views
from sweep_service.tracking.names import describe_state, describe_trial
from sweep_service.tracking.standings import Standing
from trainables.store.records import History
from trainables.store.redaction.urls import scrub_text

MAX_LENGTH = 8000
"""MLflow cuts a longer tag, also when a user saves notes at its end."""
_ROOM_FOR_NOTES = 2000
_START, _END = "<div><!-- Rewritten by the sweep. -->", "<!-- Write your notes below. --></div>"


class Descriptions:
    """Writes descriptions whose links lead to the runs in `run_ids`, by their `sweep.key`.

    Each method takes the run's present description, and keeps what a user has added to it.
    """

    def __init__(self, results: Results, experiment_id: str, run_ids: Mapping[str, str]) -> None:
        self._results, self._experiment_id, self._run_ids = results, experiment_id, run_ids

    def of_sweep(
        self, present: str, findings: Sequence[str], rows: Mapping[str, Standing], has_report: bool
    ) -> str:
        """The findings, and a list of the winners. `rows` are by the keys of their cells' runs."""
        links = [self._view("cells", "All cells"), self._view("trials", "All trials")]
        if has_report:
            links.insert(0, self._link("sweep", "The report", "/artifacts/report/report.html"))
        # MLflow folds all but the first few lines away, so the findings get no space between them.
        opening = [f"{_text(finding)}<br>" for finding in findings]
        opening.append(f"<p>{' · '.join(links)}</p>")
        items = [self._winner_item(key, row) for key, row in rows.items()]
        return _merge(present, opening, items, self._view("cells", "All cells"))

    def of_cell(self, present: str, row: Standing) -> str:
        """The winner, and a list of the cell's trials with the reason why each one stopped."""
        result = row.result
        opening = []
        if result.winner:
            link = self._link(_winning_trial(row), row.settings or "its only trial")
            seeds = f"{len(result.runs)} seed{'s' * (len(result.runs) != 1)}"
            score = f", with {row.score} on {seeds}" if row.score else ""
            opening.append(f"Winner{' so far' * (not result.finished)}: {link}{_text(score)}.")
        if result.warnings:
            opening.append(_text(f"Take care: {'; '.join(result.warnings)}."))
        won = {run.trial.id for run in result.winner.runs} if result.winner else set()
        runs = sorted(
            result.ranking.histories,
            key=lambda run: (run.trial.id not in won, run.trial.lr or 0, run.trial.created),
        )
        # No more than this can fit, and a cell may have thousands of trials.
        items = [self._trial_item(run) for run in runs[: MAX_LENGTH // 50]]
        lines = [f"{line}<br>" for line in opening]
        return _merge(present, lines, items, self._view("trials", "All trials"))

    def _winner_item(self, key: str, row: Standing) -> str:
        item = f"{self._link(key, row.result.cell.title)}: {_text(row.score or 'no mean')}"
        if row.result.winner:
            item += f" at {self._link(_winning_trial(row), row.settings or 'its only trial')}"
        return item + _text(f"; {row.result.doubt}") * bool(row.result.doubt)

    def _trial_item(self, run: History) -> str:
        cell = self._results.folder.cells[run.trial.cell]
        text = describe_state(cell, run)
        if run.outcome and (reason := self._results.reason(run)):
            text += f" ({reason[:200]})"
        if run.state == "completed" and cell.metric in run.metrics:
            text += f", with {cell.metric} {format_number(run.metrics[cell.metric])}"
        return f"{self._link(run.trial.id, describe_trial(cell, run.trial))}: {_text(text)}"

    def _link(self, key: str, label: str, page: str = "") -> str:
        if key not in self._run_ids:
            return _text(label)
        return _anchor(views.run_route(self._experiment_id, self._run_ids[key]) + page, label)

    def _view(self, name: views.ViewName, label: str) -> str:
        route = views.view_route(self._experiment_id, self._results.manifest, name)
        return _anchor(route, label)


def _winning_trial(row: Standing) -> str:
    winner = row.result.winner
    return (winner.runs or [winner.search])[0].trial.id if winner else ""


def _merge(present: str, opening: list[str], items: Sequence[str], where_the_rest_is: str) -> str:
    """As much of the opening and of the list as fits before the user's own notes.

    The list leaves room for more notes.
    """
    before, _, rest = present.partition(_START)
    after = rest.partition(_END)[2] if _END in rest else rest
    notes = "\n\n".join(filter(None, (before.strip("\n"), after.strip("\n"))))
    notes = f"\n\n{notes}" if notes else ""
    more = f"<p>No more fits here: see {where_the_rest_is}.</p>"
    room = MAX_LENGTH - len(_START + _END + notes + more + "<ul></ul>")
    if room < 0:
        return present
    parts = opening + [f"<li>{item}</li>" for item in items]
    limits = [room] * len(opening) + [room - _ROOM_FOR_NOTES] * len(items)
    count = sum(map(le, accumulate(map(len, parts)), limits))
    text, listed = "".join(parts[:count][: len(opening)]), "".join(parts[len(opening) : count])
    text += f"<ul>{listed}</ul>" * bool(listed) + more * (count < len(parts))
    return f"{_START}{text}{_END}{notes}"


def _anchor(route: str, label: str) -> str:
    return f'<a href="{html.escape(route)}">{_text(label)}</a>'


def _text(text: str) -> str:
    return html.escape(" ".join(scrub_text(text).split()))
