"""`sweep gc`."""

from contextlib import ExitStack, nullcontext

import click

from sweep_service.cli.base import folder_argument, json_option, main
from sweep_service.cli.output import print_json
from sweep_service.stopping import is_out_of_space


@main.command()
@folder_argument
@click.option("--dry-run", is_flag=True, help="Only say what would be freed.")
@json_option
def gc(path: str, dry_run: bool, as_json: bool) -> None:
    """Delete the caches and checkpoints that a sweep does not need.

    Scores, the winners' weights and the checkpoints of paused trials are kept.
    """
    from sweep_service.cluster.resource_warnings import format_gb
    from sweep_service.scheduling.retention import removable_files
    from trainables.store.folder import RunFolder
    from trainables.store.lease import hold_lease

    folder = RunFolder(path)
    files, _ = folder.files, folder.manifest
    with ExitStack() as held:
        try:
            held.enter_context(nullcontext() if dry_run else hold_lease(files))
        except OSError as error:
            # On a full disk the lease cannot be written until something has been deleted.
            if not is_out_of_space(error):
                raise
        removable = removable_files(folder, folder.histories(), thorough=True)
        files.discard(() if dry_run else removable)
    if as_json:
        print_json({"bytes": sum(removable.values()), "files": list(removable)})
    else:
        verb = "Would free" if dry_run else "Freed"
        click.echo(f"{verb} {format_gb(sum(removable.values()))} in {len(removable)} files.")
