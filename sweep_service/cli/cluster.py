"""Commands for a cluster's Jobs API: submit, logs and stop; and doctor."""

import json
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from search_spaces.errors import BadInput
from sweep_service.cli.conventions import (
    default_folder,
    json_option,
    main,
    out_option,
    overrides_argument,
    print_json,
)
from sweep_service.cli.running import run_to_report

if TYPE_CHECKING:
    from sweep_service.request import Request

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
@jobs_option
@follow_option
@json_option
def submit(
    words: tuple[str, ...], out: str, resume: bool, address: str, follow: bool, as_json: bool
) -> None:
    """Run a sweep as a Ray job. Returns once the cluster's checks have passed."""
    from sweep_service.cluster.jobs import Jobs
    from sweep_service.driver import ADMITTED
    from sweep_service.request import new_request

    if resume:
        jobs = Jobs(address)
        job = jobs.resume(out, words)
    elif words:
        request = new_request(words[0], words[1:], out, address)
        jobs = Jobs(address)
        job = jobs.submit(["run"], request, out)
    else:
        raise BadInput("name a preset or a sweep file, or give --resume")
    click.echo(f"Submitted {job}. Ctrl-C leaves it running.", err=True)
    seen = ""
    for text in jobs.follow(job):
        click.echo(text, nl=False, err=True)
        if not follow and ADMITTED in (seen := seen + text):
            break
    code = jobs.exit_code(job)
    if code is None:
        click.echo(f"Follow it: sweep logs {job} -f --address {shlex.quote(address)}", err=True)
    if as_json:
        print_json({"job": job, "out": out})
    else:
        click.echo(job)
    sys.exit(code or 0)


@main.command()
@click.argument("job")
@jobs_option
@follow_option
def logs(job: str, address: str, follow: bool) -> None:
    """Show a submitted sweep's log."""
    from sweep_service.cluster.jobs import Jobs

    jobs = Jobs(address)
    for text in jobs.follow(job) if follow else [jobs.log(job)]:
        click.echo(text, nl=False)
    sys.exit(jobs.exit_code(job) if follow else 0)


@main.command()
@click.argument("job")
@jobs_option
def stop(job: str, address: str) -> None:
    """Stop a submitted sweep. It can be resumed."""
    from sweep_service.cluster.jobs import Jobs

    click.echo(f"{job} has stopped." if Jobs(address).stop(job) else f"{job} was not running.")


@main.command()
@click.argument("spec", default="smoke")
@overrides_argument
@out_option
@click.option("--address", help="A Ray cluster to join, or its Jobs API (http://…).")
@json_option
def doctor(
    spec: str, overrides: tuple[str, ...], out: str | None, address: str | None, as_json: bool
) -> None:
    """Check versions, storage, tracking, data, resources and models, without training."""
    from sweep_service.cluster.jobs import Jobs
    from sweep_service.request import new_request

    out = out or default_folder(spec)
    request = new_request(spec, overrides, out, address)
    if not (address or "").startswith("http"):
        _report_health(_findings(request), as_json)
    jobs = Jobs(address or "")
    job = jobs.submit(["doctor"], request, out)
    log = "".join(jobs.follow(job))
    _report_health(_findings_in(log), as_json)


@main.command(hidden=True)
@click.argument("task", type=click.Choice(["run", "doctor"]))
def job(task: str) -> None:
    """What a submitted job runs."""
    from sweep_service.cluster.jobs import received_request

    request = received_request()
    if task == "run":
        run_to_report(request, request.folder.files.url, as_json=False)
    click.echo(f"{_FINDINGS}{json.dumps(_findings(request))}")


_FINDINGS = "Findings: "


def _findings(request: "Request") -> list[dict[str, str]]:
    from sweep_service.doctor import examine

    with redirect_stdout(sys.stderr):
        return list(map(asdict, examine(request)))


def _findings_in(log: str) -> list[dict[str, str]]:
    for line in log.splitlines():
        if line.startswith(_FINDINGS):
            return json.loads(line.removeprefix(_FINDINGS))
    return [{"check": "job", "verdict": "failed", "detail": log.strip()[-1000:]}]


def _report_health(findings: list[dict[str, str]], as_json: bool) -> None:
    if as_json:
        print_json({"checks": findings})
    for each in () if as_json else findings:
        click.echo(f"{each['verdict']:9}{each['check']:11}{each['detail']}")
    sys.exit(any(each["verdict"] == "failed" for each in findings))
