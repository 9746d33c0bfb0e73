"""Commands about sweep files: plan, init, presets and schema."""

from pathlib import Path
from typing import Any

import click

from search_spaces.errors import BadInput, unknown
from sweep_service.cli.conventions import (
    default_folder,
    json_option,
    main,
    out_option,
    overrides_argument,
    print_json,
)


@main.command()
@click.argument("spec")
@overrides_argument
@out_option
@json_option
def plan(spec: str, overrides: tuple[str, ...], out: str | None, as_json: bool) -> None:
    """Validate a preset or sweep file, and show what it would run."""
    from search_spaces.loading import load_sweep
    from search_spaces.plan import plan_of
    from sweep_service.cluster.fit import gigabytes, misfits, trials_at_once
    from sweep_service.cluster.machine import Machine
    from sweep_service.privacy import check_addresses
    from trainables.store.files import open_files

    sweep, here = load_sweep(spec, overrides), [Machine.here()]
    check_addresses(None, sweep)
    document = plan_of(sweep, trials_at_once(sweep, here))
    document["warnings"] = misfits(
        sweep, here, open_files(out or default_folder(spec)).free_bytes()
    )
    if as_json:
        print_json(document)
        return
    click.echo(f"{document['name']}: {len(document['cells'])} cells, {document['trials']} trials")
    for cell in document["cells"]:
        rates = ", ".join(f"{lr:g}" for lr in cell["rates"] if lr) if cell["rates"] else "by Optuna"
        click.echo(f"  {cell['title']}: {cell['trials']} trials; rates {rates or 'none'}")
    for label, key in (("Memory a rank", "memory_bytes"), ("Disk", "disk_bytes")):
        size = document[key]
        click.echo(f"{label}: {gigabytes(size) if size else 'unknown until the model is here'}")
    for warning in document["warnings"]:
        click.echo(f"Warning, for this machine: {warning}.")


@main.command()
@click.argument("file", default="sweep.yaml", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--preset", default="quickstart", show_default=True, help="The preset to start from.")
def init(file: Path, preset: str) -> None:
    """Write a sweep file to edit."""
    from search_spaces.loading import PRESETS

    if preset not in PRESETS:
        raise BadInput(unknown("preset", preset, PRESETS))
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
    from search_spaces.loading import PRESETS, read_document

    found: list[dict[str, Any]] = [
        {"name": name, "description": read_document(path)["description"]}
        for name, path in PRESETS.items()
    ]
    if as_json:
        print_json({"presets": found})
        return
    width = max(map(len, PRESETS)) + 2
    for preset in found:
        click.echo(f"{preset['name']:{width}}{preset['description']}")


@main.command()
@click.option("--markdown", is_flag=True, help="Print every key as tables to read.")
@json_option
def schema(markdown: bool, as_json: bool) -> None:
    """Print the JSON Schema of a sweep file."""
    from search_spaces.reference import settings_page
    from search_spaces.sweep import SweepFile

    if markdown and as_json:
        raise BadInput("give --markdown or --json, not both")
    if markdown:
        click.echo(settings_page().encode(), nl=False)  # UTF-8, whatever the locale.
    else:
        print_json(SweepFile.model_json_schema())
