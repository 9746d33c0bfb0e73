"""`sweep export`."""

import sys
from contextlib import redirect_stdout

import click

from sweep_service.cli.base import folder_argument, json_option, main
from sweep_service.cli.output import print_json


@main.command()
@folder_argument
@click.option("--cell", help="A cell's id or title.  [default: the one that scores best]")
@click.option("--seed", type=int, help="One of the winner's seeds.  [default: the first]")
@click.option("--step", type=int, help="Export the weights saved after this step, if any were.")
@click.option("--merge", is_flag=True, help="Merge a LoRA adapter into a whole model.")
@click.option(
    "--with-original",
    is_flag=True,
    help="With an adapter, also copy the model under it, which still knows what was unlearned.",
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
    """Save a winner as a Hugging Face model or PEFT adapter."""
    from sweep_service.run.export.write import select_weights, write_export
    from trainables.store.folder import RunFolder

    folder = RunFolder(path)
    selected = select_weights(folder, cell, seed, step)
    out = out or f"exports/{selected.name}"
    with redirect_stdout(sys.stderr):  # Saving a model imports DeepSpeed, which logs to stdout.
        document = write_export(folder, selected, out, merge, with_original)
    for warning in document["warnings"]:
        click.echo(f"Warning: {warning}.", err=True)
    if as_json:
        print_json(document)
    else:
        title = selected.result.cell.title
        click.echo(f"The {document['kind']} of {title} is in {document['path']}")
