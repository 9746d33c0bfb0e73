"""`sweep cache`."""

import time
from collections import Counter
from pathlib import Path

import click

from sweep_service.cli.base import json_option, main
from sweep_service.cli.output import print_json

_KINDS = {
    "model": "reference models",
    "scores": "sets of scores",
    "frozen": "frozen values",
    "unfinished": "unfinished copies",
}


@main.command()
@click.argument("project", default=".", type=click.Path(True, file_okay=False, path_type=Path))
@click.option("--clear", is_flag=True, help="Delete the entries.")
@click.option(
    "--unused-days",
    type=click.FloatRange(min=0),
    default=0,
    metavar="N",
    help="Only the entries that no sweep has used for N days.",
)
@json_option
def cache(project: Path, clear: bool, unused_days: float, as_json: bool) -> None:
    """Show the size of the cache that your sweeps share, or clear it.

    It covers your own cache folder, and the one for private entries in PROJECT, which is the folder
    of your sweep files. Run folders hold copies, and lose nothing.
    """
    from sweep_service.cluster.resource_warnings import format_gb
    from sweep_service.run.cache.places import VARIABLE, Places

    places, folders = Places.find(project.resolve()), []
    before = time.time() - unused_days * 24 * 3600
    for entries in places.all:
        chosen = [use for use in entries.usage() if not unused_days or use.used < before]
        for use in chosen if clear else ():
            entries.remove(use.name)
            if entries.has(use.name):
                raise click.ClickException(f"{entries.root / use.name} cannot be deleted")
        size, counts = sum(use.bytes for use in chosen), Counter(use.kind for use in chosen)
        folder = {"path": str(entries.root), "private": entries is places.project}
        folders.append(folder | {"bytes": size, "entries": dict(counts)})
        if not as_json:
            held = ", ".join(f"{_KINDS[kind]}: {count}" for kind, count in counts.items())
            amount = f"{'freed ' * clear}{format_gb(size)} ({held})" if chosen else "nothing"
            click.echo(f"{entries.root}: {amount}")
    if as_json:
        print_json({"bytes": sum(f["bytes"] for f in folders), "folders": folders})
    elif not folders:
        click.echo(f"The shared cache is switched off by {VARIABLE}.")
