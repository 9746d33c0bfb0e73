"""`sweep logs`."""

import sys
from pathlib import Path

import click

from search_spaces.errors import BadInput
from sweep_service.cli.base import main
from sweep_service.cli.commands.submit import follow_option, jobs_option
from sweep_service.cli.output import print_tables


@main.command()
@click.argument("source", metavar="DIR|JOB")
@click.option("--trial", metavar="ID", help="The trial in DIR whose output to show.")
@jobs_option
@follow_option
def logs(source: str, trial: str | None, address: str, follow: bool) -> None:
    """Show a trial's output and traceback, or the log of a job that `sweep submit` started.

    With DIR alone, list the trials' ids.
    """
    # No job's id holds a slash.
    if trial is None and "/" not in source and not Path(source, "manifest.json").exists():
        return _job_log(source, address, follow)
    from sweep_service.reporting.live.trial_logs import trial_output, trials_table
    from trainables.store.folder import RunFolder

    if follow:
        raise BadInput("--follow is for a job; for a trial that is running, repeat this command")
    if trial is None:
        return print_tables([trials_table(RunFolder(source))], "Add --trial ID to see its output.")
    return click.echo(trial_output(RunFolder(source), trial), nl=False)


def _job_log(job: str, address: str, follow: bool) -> None:
    from sweep_service.cluster.jobs import JobsClient

    jobs = JobsClient(address)
    for text in jobs.follow(job) if follow else [jobs.log(job)]:
        click.echo(text, nl=False)
    sys.exit(jobs.exit_code(job) if follow else 0)
