"""`sweep plan`."""

import click

from sweep_service.cli.base import default_folder, json_option, main, out_option, overrides_argument
from sweep_service.cli.output import print_json


@main.command()
@click.argument("spec")
@overrides_argument
@out_option
@json_option
def plan(spec: str, overrides: tuple[str, ...], out: str | None, as_json: bool) -> None:
    """Check a sweep and show what it would run.

    It lists the trials of SPEC, and estimates the memory and disk that they need.
    """
    from search_spaces.loading.sweep_file import load_sweep
    from search_spaces.planning.plan import plan_sweep
    from sweep_service.cluster.machine import Machine
    from sweep_service.cluster.resource_warnings import estimate_slots, format_gb, resource_warnings
    from sweep_service.privacy import check_no_credentials
    from trainables.store.files.factory import open_files

    sweep, machines = load_sweep(spec, overrides), [Machine.here()]
    check_no_credentials(None, sweep)
    document = plan_sweep(sweep, estimate_slots(sweep, machines))
    free_disk = open_files(out or default_folder(spec)).free_bytes()
    document["warnings"] = resource_warnings(sweep, machines, free_disk)
    if as_json:
        print_json(document)
        return
    grows = [cell.settings.search.finds_peak for cell in sweep.cells]
    total = f"{'about ' * any(grows)}{document['trials']} trials"
    click.echo(f"{document['name']}: {len(document['cells'])} cells, {total}")
    for cell, is_estimate in zip(document["cells"], grows, strict=True):
        rates = ", ".join(f"{lr:g}" for lr in cell["rates"] if lr) if cell["rates"] else "by Optuna"
        count, start = f"{'about ' * is_estimate}{cell['trials']}", "starting " * is_estimate
        click.echo(f"  {cell['title']}: {count} trials; {start}rates {rates or 'none'}")
    for label, key in (("Memory a rank", "memory_bytes"), ("Disk", "disk_bytes")):
        size = document[key] and format_gb(document[key])
        click.echo(f"{label}: {size or 'unknown until the model is here'}")
    for warning in document["warnings"]:
        click.echo(f"Warning, for this machine: {warning}.")
