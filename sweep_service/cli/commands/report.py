"""`sweep report`."""

from typing import TYPE_CHECKING, Any

import click

from search_spaces.errors import BadInput
from sweep_service.cli.base import folder_argument, json_option, main, overrides_argument
from sweep_service.cli.output import print_json, print_tables

if TYPE_CHECKING:
    from sweep_service.reporting.analysis.results import Results


@main.command()
@folder_argument
@overrides_argument
@json_option
def report(path: str, overrides: tuple[str, ...], as_json: bool) -> None:
    """Write a sweep's report to DIR/report/, and show the winners.

    Text from your own data is left out of the report, unless you add report.quote_rows=true.
    """
    from search_spaces.loading.published import check_published
    from search_spaces.loading.report_figures import check_figures
    from search_spaces.loading.sweep_file import apply_overrides
    from search_spaces.schema.comparisons import check_comparisons
    from search_spaces.schema.documents import validate
    from search_spaces.schema.sweep import SweepSettings
    from sweep_service.reporting.analysis.results import Results
    from sweep_service.reporting.report import write_report
    from sweep_service.tracking.report_artifacts import attach_report_locally
    from trainables.store.folder import RunFolder

    folder = RunFolder(path)
    if not all(word.startswith("report.") for word in overrides):
        raise BadInput("report takes only report settings, such as report.quote_rows=true")
    stored = {"report": folder.manifest.report.model_dump(mode="json")}
    settings = validate(SweepSettings, apply_overrides(stored, overrides))
    check_comparisons(settings.report.compare, [cell.axes for cell in folder.manifest.cells])
    if settings.report.figures != folder.manifest.report.figures:
        check_figures(settings.report.figures, folder.manifest.cells)
    check_published(settings.report.published)
    results = Results(folder, report=settings.report)
    document = write_report(folder, results)
    if note := attach_report_locally(folder):
        click.echo(note, err=True)
    if as_json:
        print_json(document)
    else:
        print_winners(results, document, path)


def print_winners(
    results: "Results", document: dict[str, Any], path: str, *lines: str, err: bool = False
) -> None:
    """Print the main tables, the warnings and where the report is, and then `lines`."""
    from sweep_service.reporting.analysis.warnings import merged_warnings
    from sweep_service.reporting.sections.winners import winners_table

    warnings = (f"Warning: {note}" for note in merged_warnings(results))
    page = f"Report: {path.rstrip('/')}/report/report.html"
    published = (source["summary"] for source in document.get("published", ()) if source["summary"])
    print_tables(map(winners_table, results.groups), *published, *warnings, page, *lines, err=err)
