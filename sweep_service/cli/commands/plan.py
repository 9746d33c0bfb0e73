"""`sweep plan`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from sweep_service.cli.base import default_folder, json_option, main, out_option, overrides_argument
from sweep_service.cli.output import print_json

if TYPE_CHECKING:
    from search_spaces.loading.cells import Sweep


@main.command()
@click.argument("spec")
@overrides_argument
@out_option
@json_option
def plan(spec: str, overrides: tuple[str, ...], out: str | None, as_json: bool) -> None:
    """Check a sweep and show what it would run.

    It lists the trials of SPEC, and estimates the memory, disk and GPU time that they need.
    """
    from search_spaces.loading.sweep_file import load_sweep
    from search_spaces.planning.mistakes import check_attack_names, check_data_exists, seed_warnings
    from search_spaces.planning.plan import plan_sweep
    from sweep_service.cluster.machine import Machine
    from sweep_service.cluster.resource_warnings import estimate_slots, resource_warnings
    from sweep_service.privacy import check_no_credentials
    from trainables.store.files.factory import open_files

    sweep, machines = load_sweep(spec, overrides), [Machine.here()]
    check_no_credentials(None, sweep)
    check_data_exists(sweep)
    check_attack_names(sweep)
    document = plan_sweep(sweep, estimate_slots(sweep, machines))
    free_disk = open_files(out or default_folder(spec)).free_bytes()
    misread, scarce = seed_warnings(sweep), resource_warnings(sweep, machines, free_disk)
    if as_json:
        print_json(document | {"warnings": misread + scarce})
        return
    for line in (*_trial_lines(document, sweep), *_estimate_lines(document)):
        click.echo(line)
    for warning in misread:
        click.echo(f"Warning: {warning}.")
    for warning in scarce:
        click.echo(f"Warning, for this machine: {warning}.")


def _trial_lines(document: dict[str, Any], sweep: "Sweep") -> Iterator[str]:
    def trials(entry: dict[str, Any]) -> str:
        return f"{'about ' * (not entry['trials_exact'])}{entry['trials']} trials"

    yield f"{document['name']}: {len(document['cells'])} cells, {trials(document)}"
    for entry, cell in zip(document["cells"], sweep.cells, strict=True):
        listed, seeds = entry["rates"], entry["seeds"]
        rates = ", ".join(f"{lr:g}" for lr in listed if lr) if listed else "by Optuna"
        start = "starting " * bool(
            cell.settings.search.finds_peak or cell.settings.search.extensions
        )
        yield (
            f"  {entry['title']}: {trials(entry)}; {start}rates {rates or 'none'}; "
            f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))}"
        )
        if choice := entry.get("after_attack"):
            yield (
                f"    chosen by {choice['by']} among up to {choice['finalists']} finalists, "
                f"with up to {choice['task_runs']} runs of tasks"
            )
    yield "Preparing and scoring Original and Retrain, and any tasks, come on top of those trials."


def _estimate_lines(document: dict[str, Any]) -> Iterator[str]:
    from sweep_service.cluster.resource_warnings import format_gb

    basis, hours = document["basis"], document["gpu_hours"]
    for label, key in (("Memory a rank", "memory_bytes"), ("Disk", "disk_bytes")):
        if document[key]:
            yield f"{label}: {format_gb(document[key])} ({basis[key]})"
        else:
            yield f"{label}: unknown until the model's config.json is on this machine"
    if hours is None:
        yield "GPU hours: unknown"
    else:
        yield f"GPU hours: {hours:,.2f} ({basis['gpu_hours']})"
    if parts := document["gpu_hours_by_part"]:
        listed = ", ".join(f"{name} {value:,.2f}" for name, value in parts.items())
        yield f"  {'Counted so far' if hours is None else 'Of those'}: {listed}"
    yield from (f"  Not counted, {reason}" for reason in document["not_counted"])
    yield from (f"  Assumes that {assumption}" for assumption in document["assumptions"])
