"""`sweep cancel`."""

import click

from search_spaces.errors import BadInput, did_you_mean
from sweep_service.cli.base import folder_argument, main


@main.command()
@folder_argument
@click.option("--cell", "names", multiple=True, required=True, help="Its id or title. Repeatable.")
@click.option("--undo", is_flag=True, help="Take a cancelled cell up again.")
def cancel(path: str, names: tuple[str, ...], undo: bool) -> None:
    """Cancel a cell of the sweep in DIR, while the others go on.

    Its running trials save a checkpoint at the end of their epoch, and nothing is deleted.
    """
    from trainables.store.controls import cancelled_cells, set_cancelled
    from trainables.store.corruption import resume_command
    from trainables.store.folder import RunFolder
    from trainables.store.lease import live_lease

    folder = RunFolder(path)
    ids = {cell.title: cell.id for cell in folder.cells.values()} | {n: n for n in folder.cells}
    for name in names:
        if name not in ids:
            raise BadInput(f"--cell: {did_you_mean('cell', name, folder.cells)}")
    chosen, before = {ids[name] for name in names}, cancelled_cells(folder.files, folder.cells)
    if not undo and chosen | before == folder.cells.keys():
        raise BadInput(
            "that would leave no cell to run; stop the whole sweep with Ctrl-C, or `sweep stop`"
        )
    for cell in sorted(chosen):
        set_cancelled(folder.files, cell, not undo)
        change = "is taken up again" if cell in before else "was not cancelled"
        click.echo(f"{folder.cells[cell].title} {change if undo else 'is cancelled'}.")
    if undo and chosen & before and not live_lease(folder.files):
        click.echo(f"The sweep is not running; {resume_command(folder.files)} continues it.")
