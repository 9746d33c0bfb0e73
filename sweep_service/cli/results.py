"""Commands that read a run folder: status and report."""

from typing import TYPE_CHECKING

import click

from search_spaces.errors import BadInput
from sweep_service.cli.conventions import (
    folder_argument,
    json_option,
    main,
    overrides_argument,
    print_json,
    print_tables,
)

if TYPE_CHECKING:
    from trainables.store.folder import RunFolder


@main.command()
@folder_argument
@json_option
def status(path: str, as_json: bool) -> None:
    """Show where a sweep stands."""
    from sweep_service.reporting.results import Results
    from sweep_service.reporting.status import cell_tables, status_document, summary_line
    from trainables.store.folder import RunFolder
    from trainables.store.lease import live_lease

    folder = RunFolder(path)
    results = Results(folder)
    document = status_document(results, live=live_lease(folder.files) is not None)
    if as_json:
        print_json(document)
    else:
        line = f"{document['name']}: {document['state']}. {summary_line(results)}"
        print_tables(cell_tables(results), line)


@main.command()
@folder_argument
@overrides_argument
@json_option
def report(path: str, overrides: tuple[str, ...], as_json: bool) -> None:
    """Write DIR/report/, and show the winners. report.quote_rows=true shows your own rows."""
    from search_spaces.documents import validated
    from search_spaces.loading import overridden
    from search_spaces.sweep import Outline
    from sweep_service.reporting.contents import shown_warnings
    from sweep_service.reporting.report import write_report
    from sweep_service.reporting.results import Results
    from sweep_service.reporting.tables import winners_table
    from trainables.store.folder import RunFolder

    folder = RunFolder(path)
    if not all(word.startswith("report.") for word in overrides):
        raise BadInput("report takes only report.quote_rows=true or report.quote_rows=false")
    stored = {"report": folder.manifest.report.model_dump()}
    results = Results(folder, report=validated(Outline, overridden(stored, overrides)).report)
    document = write_report(folder, results)
    if note := _attach(folder):
        click.echo(note, err=True)
    if as_json:
        print_json(document)
    else:
        warnings = (f"Warning: {note}" for note in shown_warnings(results))
        page = f"Report: {path.rstrip('/')}/report/report.html"
        print_tables(map(winners_table, results.groups), *warnings, page)


def _attach(folder: "RunFolder") -> str | None:
    """To the folder's own store only: its manifest could name any server. Says why not."""
    from sweep_service.tracking.copies import may_be_sent, renew_copies
    from sweep_service.tracking.tracker import attach_report, cause_of

    tracking = folder.manifest.tracking
    if not may_be_sent(folder):
        return "This report may quote your rows, so MLflow does not get it."
    try:
        if tracking.uri:
            renew_copies(folder)
            return f"`sweep sync` sends this report to {tracking.uri}, in place of any earlier one."
        attach_report(folder, tracking)
    except Exception as error:  # Each kind of store has errors of its own.
        return f"MLflow lacks this report ({cause_of(error)}); `sweep sync` sends it."
    return None
