"""`sweep upload`."""

import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

import click

from search_spaces.errors import BadInput
from sweep_service.cli.base import folder_argument, json_option, main, overrides_argument
from sweep_service.cli.commands.sync import choose_store, send_to_mlflow, store_errors
from sweep_service.cli.output import print_json


@main.command()
@folder_argument
@overrides_argument
@click.option("--cell", help="A cell's id or title.  [default: the one that scores best]")
@click.option("--seed", type=int, help="One of the winner's seeds.  [default: the first]")
@click.option("--register", metavar="NAME", help="Also make it a version of this registered model.")
@click.option(
    "--allow-private",
    is_flag=True,
    help="Send a model that was trained on your own rows, which it may reproduce, to tracking.uri.",
)
@json_option
def upload(
    path: str,
    overrides: tuple[str, ...],
    cell: str | None,
    seed: int | None,
    register: str | None,
    allow_private: bool,
    as_json: bool,
) -> None:
    """Log a winner's whole model in MLflow, as `sweep export --merge` writes it.

    Add tracking.uri=URI to log it in another MLflow store.
    """
    from sweep_service.privacy import has_private_rows, method_has_private_rows
    from sweep_service.run.export.write import select_weights, write_export
    from sweep_service.tracking import models
    from trainables.store.folder import RunFolder

    if register is not None and (not register.strip() or set(register) & set("/:@")):
        raise BadInput("--register: give a name without any of / : @, which a model's URI reserves")
    folder = RunFolder(path)
    tracking = choose_store("upload", folder, overrides)
    selected = select_weights(folder, cell, seed, None)
    record = selected.result.cell
    is_private = has_private_rows(record) or method_has_private_rows(record)
    if is_private and tracking.uri and not allow_private:
        raise BadInput(
            f"the model of {record.title} was trained on your own rows, and whoever can read "
            "tracking.uri could draw them out of it; add --allow-private to send it all the same"
        )
    send_to_mlflow(folder, tracking)

    def export(target: Path) -> None:
        for warning in write_export(folder, selected, str(target), merge=True)["warnings"]:
            click.echo(f"Warning: {warning}.", err=True)

    trial = selected.run.trial
    with (
        tempfile.TemporaryDirectory() as scratch,
        redirect_stdout(sys.stderr),  # Saving a model imports DeepSpeed, which logs to stdout.
        store_errors("The model was not logged"),
    ):
        logged = models.log_model(folder, tracking, trial, export, Path(scratch), register)
    if as_json:
        print_json({"cell": record.axes, "trial": trial.id, **asdict(logged)})
        return
    size = f"{logged.bytes_sent / 1e6:,.1f} MB" if logged.bytes_sent else "it was there already"
    click.echo(f"The model of {record.title} is {logged.uri} ({size}).")
    if logged.registered_uri:
        click.echo(f"It is registered as {logged.registered_uri}")
