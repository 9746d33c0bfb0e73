"""`sweep compare`."""

import click

from sweep_service.cli.base import json_option, main
from sweep_service.cli.output import print_json, print_tables


@main.command()
@click.argument("paths", nargs=-1, required=True, metavar="DIR DIR...")
@click.option("--out", metavar="DIR", required=True, help="A new folder for the report.")
@json_option
def compare(paths: tuple[str, ...], out: str, as_json: bool) -> None:
    """Write one report on several sweeps, and show their winners.

    Cells stand side by side only if they were scored on the same rows, in the same way, against the
    same Original and Retrain. A sweep that has no such cell is refused.
    """
    from sweep_service.reporting.comparison import write_comparison
    from sweep_service.reporting.sections.winners import winners_table

    written = write_comparison(paths, out)
    if as_json:
        print_json(written.document)
    else:
        warnings = (f"Warning: {note}" for note in written.document["warnings"])
        page = f"Report: {out.rstrip('/')}/report/report.html"
        print_tables(map(winners_table, written.groups), *warnings, page)
