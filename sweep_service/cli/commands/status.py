"""`sweep status`."""

from sweep_service.cli.base import folder_argument, json_option, main
from sweep_service.cli.output import print_json, print_tables


@main.command()
@folder_argument
@json_option
def status(path: str, as_json: bool) -> None:
    """Show a sweep's progress, the time left and its best scores so far."""
    from sweep_service.reporting.analysis.results import Results
    from sweep_service.reporting.live.status import (
        cell_tables,
        status_document,
        summary_line,
        time_left_phrase,
    )
    from trainables.store.folder import RunFolder
    from trainables.store.lease import live_lease

    folder = RunFolder(path)
    results = Results(folder, folder.histories(brief=True))
    document = status_document(results, live=live_lease(folder.files) is not None)
    if as_json:
        print_json(document)
    else:
        budget = f", as {results.spent_budget} is spent" if results.spent_budget else ""
        line = f"{document['name']}: {document['state']}{budget}. {summary_line(results)}"
        line += time_left_phrase(document["seconds_left"])
        print_tables(cell_tables(results), line)
