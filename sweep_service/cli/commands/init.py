"""`sweep init` and `sweep presets`."""

from pathlib import Path

import click

from search_spaces.errors import BadInput, did_you_mean
from sweep_service.cli.base import json_option, main
from sweep_service.cli.output import print_json


@main.command()
@click.argument("file", default="sweep.yaml", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--preset", default="quickstart", show_default=True, help="The preset to start from.")
def init(file: Path, preset: str) -> None:
    """Copy a preset to FILE (default: sweep.yaml), for you to edit."""
    from search_spaces.loading.sweep_file import PRESETS

    if preset not in PRESETS:
        raise BadInput(did_you_mean("preset", preset, PRESETS))
    try:
        with file.open("xb") as new:
            new.write(PRESETS[preset].read_bytes())
    except OSError as error:
        raise BadInput(f"cannot create {file}: {error.strerror}; choose another name") from None
    click.echo(f"Wrote {file}. Edit it, check it with `sweep plan`, then `sweep run` it.")


@main.command()
@json_option
def presets(as_json: bool) -> None:
    """List the sweeps that ship with the package."""
    from search_spaces.loading.sweep_file import PRESETS, parse_document

    about = {name: parse_document(path)["description"] for name, path in PRESETS.items()}
    if as_json:
        print_json({"presets": [{"name": name, "description": about[name]} for name in about]})
    else:
        width = max(map(len, about)) + 2
        click.echo("\n".join(f"{name:{width}}{text}" for name, text in about.items()))
