"""`sweep submit` and `sweep stop`, which talk to a cluster's Jobs API."""

import os
import shlex
import sys
from dataclasses import replace

import click

from search_spaces.errors import BadInput
from sweep_service.cli.base import json_option, main
from sweep_service.cli.commands.doctor import log_findings
from sweep_service.cli.commands.run import drop_option, notify_option, rerun_option, run_to_report
from sweep_service.cli.output import print_json

jobs_option = click.option(
    "--address",
    envvar="RAY_API_SERVER_ADDRESS",
    default="http://127.0.0.1:8265",
    show_default=True,
    show_envvar=True,
    help="The cluster's Jobs API.",
)
follow_option = click.option(
    "--follow", "-f", is_flag=True, help="Show the log until the job ends, and exit as it does."
)


@main.command()
@click.argument("words", nargs=-1, metavar="SPEC [KEY=VALUE]...")
@click.option("--out", metavar="DIR", required=True, help="A shared path or an s3:// folder.")
@click.option("--resume", is_flag=True, help="Continue the sweep in --out; give no SPEC.")
@rerun_option
@drop_option
@click.option("--notify-command", metavar="COMMAND", help="Run this on the head when it ends.")
@jobs_option
@follow_option
@json_option
def submit(
    words: tuple[str, ...],
    out: str,
    resume: bool,
    rerun_changed: bool,
    drop_cells: bool,
    notify_command: str | None,
    address: str,
    follow: bool,
    as_json: bool,
) -> None:
    """Run a sweep as a job on a Ray cluster.

    It prints the job's id once SPEC has passed its checks there, or with --follow when it ends.
    """
    from sweep_service.cluster.jobs import JobsClient
    from sweep_service.run.driver import CHECKS_PASSED
    from sweep_service.run.notification import COMMAND_VARIABLE, WEBHOOK_VARIABLE
    from sweep_service.run.request import new_request
    from trainables.store.redaction.urls import strip_credentials

    if notify_command and "://" in notify_command:
        raise BadInput(
            "--notify-command holds an address, which Ray would keep with the job and show to "
            "others; have the command read it from a file on the head node"
        )
    options = [f"--notify-command={notify_command}"] if notify_command else []
    options += ["--rerun-changed"] * rerun_changed + ["--drop-cells"] * drop_cells
    for name in filter(os.environ.get, (COMMAND_VARIABLE, WEBHOOK_VARIABLE)):
        click.echo(f"Warning: {name} is not sent with a job; the head node's is used.", err=True)
    if resume:
        jobs = JobsClient(address)
        job = jobs.resume(out, words, options)
    elif words:
        request = new_request(words[0], words[1:], out, address).packed()
        jobs = JobsClient(address)
        job = jobs.submit("run", request.sweep, request.bundle_zip, out, options)
    else:
        raise BadInput("name a preset or a sweep file, or give --resume")
    click.echo(f"Submitted {job}. Ctrl-C leaves it running.", err=True)
    seen = ""
    for text in jobs.follow(job):
        click.echo(text, nl=False, err=True)
        if not follow and CHECKS_PASSED in (seen := seen + text):
            break
    code = jobs.exit_code(job)
    if code is None:
        safe = strip_credentials(address)
        click.echo(f"Follow it: sweep logs {job} -f --address {shlex.quote(safe)}", err=True)
    if as_json:
        print_json({"job": job, "out": out})
    else:
        click.echo(job)
    sys.exit(code or 0)


@main.command()
@click.argument("job")
@jobs_option
def stop(job: str, address: str) -> None:
    """Stop a job that `sweep submit` started. `sweep submit --resume` continues it."""
    from sweep_service.cluster.jobs import JobsClient

    if "/" in job:
        raise BadInput(
            "stop takes a job's id, which `sweep list --address` shows. Stop a `sweep run` with "
            "Ctrl-C or SIGTERM, and one cell with `sweep cancel`"
        )
    was_running = JobsClient(address).stop(job)
    click.echo(f"{job} has stopped." if was_running else f"{job} was not running.")


@main.command(hidden=True)
@click.argument("task", type=click.Choice(["run", "doctor", "doctor-gpu"]))
@rerun_option
@drop_option
@notify_option
def job(task: str, rerun_changed: bool, drop_cells: bool, notify_command: str | None) -> None:
    """What a submitted job runs."""
    from sweep_service.run.request import job_request

    request = replace(job_request(), rerun_changed=rerun_changed, drop_cells=drop_cells)
    if task == "run":
        run_to_report(request, request.folder.files.url, False, notify_command)
    log_findings(request, gpu=task == "doctor-gpu")
