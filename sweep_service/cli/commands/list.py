"""`sweep list`."""

from pathlib import Path

import click

from search_spaces.errors import BadInput
from sweep_service.cli.base import json_option, main
from sweep_service.cli.output import print_json, print_tables


@main.command("list")
@click.argument("folder", required=False)
@click.option("--address", help="List the sweeps of the cluster with this Jobs API instead.")
@json_option
def list_sweeps(folder: str | None, address: str | None, as_json: bool) -> None:
    """List the sweeps in FOLDER, with their progress and the time that they have left.

    FOLDER is runs/ by default, or the working directory if there is no such folder.
    """
    from sweep_service.cluster.jobs import JobsClient
    from sweep_service.reporting.live.listing import entries_table, folder_entries, job_entries

    if folder and address:
        raise BadInput("give a FOLDER or --address, not both")
    if address:
        entries = job_entries(JobsClient(address).sweeps())
    else:
        entries = folder_entries(folder or ("runs" if Path("runs").is_dir() else "."))
    if as_json:
        print_json({"sweeps": entries})
    elif entries:
        print_tables([entries_table(entries)])
    else:
        click.echo("No sweep was found.")
