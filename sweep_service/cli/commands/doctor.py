"""`sweep doctor`, on this machine or as a job on a cluster."""

import json
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import click

from sweep_service.cli.base import default_folder, json_option, main, out_option, overrides_argument
from sweep_service.cli.output import print_json

if TYPE_CHECKING:
    from sweep_service.run.request import SweepRequest

_FINDINGS = "Findings: "


@main.command()
@click.argument("spec", default="smoke")
@overrides_argument
@out_option
@click.option("--address", help="A Ray cluster to join, or its Jobs API (http://…).")
@click.option("--gpu", is_flag=True, help="Also check the workers, and try the largest cell.")
@json_option
def doctor(
    spec: str,
    overrides: tuple[str, ...],
    out: str | None,
    address: str | None,
    gpu: bool,
    as_json: bool,
) -> None:
    """Check that a sweep could start.

    It checks package versions, storage, tracking, data, resources and models for SPEC, which is the
    smoke preset by default. Only --gpu trains: it checks each worker's driver, Hugging Face token
    and disk, and then times a step and a scoring of the cell that needs the most memory.
    """
    from sweep_service.cluster.jobs import JobsClient
    from sweep_service.run.request import new_request

    out = out or default_folder(spec)
    request = new_request(spec, overrides, out, address)
    if not (address or "").startswith("http"):
        _report_health(_findings(request, gpu), as_json)
    jobs, request = JobsClient(address or ""), request.packed()
    job = jobs.submit("doctor-gpu" if gpu else "doctor", request.sweep, request.bundle_zip, out)
    log = "".join(jobs.follow(job))
    _report_health(_findings_in(log), as_json)


def log_findings(request: "SweepRequest", gpu: bool) -> None:
    """Inside a job, print the findings for `sweep doctor` to read from the job's log."""
    click.echo(f"{_FINDINGS}{json.dumps(_findings(request, gpu))}")


def _findings(request: "SweepRequest", gpu: bool) -> list[dict[str, str]]:
    from sweep_service.run.doctor import run_doctor

    with redirect_stdout(sys.stderr):
        return list(run_doctor(request, gpu))


def _findings_in(log: str) -> list[dict[str, str]]:
    for line in log.splitlines():
        if line.startswith(_FINDINGS):
            return json.loads(line.removeprefix(_FINDINGS))
    return [{"check": "job", "verdict": "failed", "detail": log.strip()[-1000:]}]


def _report_health(findings: list[dict[str, str]], as_json: bool) -> None:
    if as_json:
        print_json({"checks": findings})
    for finding in () if as_json else findings:
        click.echo(f"{finding['verdict']:9}{finding['check']:11}{finding['detail']}")
    sys.exit(any(finding["verdict"] == "failed" for finding in findings))
