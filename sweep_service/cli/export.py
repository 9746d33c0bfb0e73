"""The command that takes a model out of a run folder."""

import sys
from contextlib import redirect_stdout

import click

from sweep_service.cli.conventions import folder_argument, json_option, main, print_json


@main.command()
@folder_argument
@click.option("--cell", help="A cell's id or title.  [default: the one that scores best]")
@click.option("--seed", type=int, help="One of the winner's seeds.  [default: the first]")
@click.option("--step", type=int, help="A snapshot that the method kept.  [default: the end]")
@click.option("--merge", is_flag=True, help="Merge an adapter into the weights.")
@click.option(
    "--with-original",
    is_flag=True,
    help="Add a copy of Original to an adapter. It knows all that was unlearned.",
)
@click.option("--out", metavar="FOLDER", help="A new folder.  [default: exports/CELL-seedN]")
@json_option
def export(
    path: str,
    cell: str | None,
    seed: int | None,
    step: int | None,
    merge: bool,
    with_original: bool,
    out: str | None,
    as_json: bool,
) -> None:
    """Write a winner as a Hugging Face model or adapter."""
    from sweep_service.export import choose, export
    from trainables.store.folder import RunFolder

    folder = RunFolder(path)
    choice = choose(folder, cell, seed, step)
    with redirect_stdout(sys.stderr):  # Saving a model imports DeepSpeed, which logs to stdout.
        document = export(folder, choice, out or f"exports/{choice.name}", merge, with_original)
    for warning in document["warnings"]:
        click.echo(f"Warning: {warning}.", err=True)
    if as_json:
        print_json(document)
    else:
        title = choice.result.cell.title
        click.echo(f"The {document['kind']} of {title} is in {document['path']}")
