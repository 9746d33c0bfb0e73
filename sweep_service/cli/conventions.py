"""What all commands share: exit codes, `--json`, and stdout kept for results."""

import json
from pathlib import Path
from typing import Any

import click

from search_spaces.errors import BadInput
from sweep_service.stopping import Stopped, stopping_cleanly
from trainables.store.secrets import redacted


class _Refusal(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for word in args:
            if "\0" in word:
                raise _Refusal(f"{word!r} holds a NUL character; remove it")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with stopping_cleanly():
                return super().invoke(ctx)
        except Stopped as stop:
            click.echo(f"Stopped: {stop}.", err=True)
            for note in getattr(stop, "__notes__", ()):
                click.echo(note, err=True)
            ctx.exit(stop.exit_code)
        except BadInput as error:
            raise _Refusal(redacted(str(error))) from error
        except click.UsageError as error:  # It echoes an argument that it did not expect.
            raise click.UsageError(redacted(error.format_message()), error.ctx) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sweep-service")
def main() -> None:
    """Learning-rate sweeps for LLM unlearning. Start with: sweep run smoke --out runs/smoke

    Exit codes: 0 done, 1 something failed, 2 bad input, 128 + N stopped by signal N.
    """


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
overrides_argument = click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
folder_argument = click.argument("path", metavar="DIR")
out_option = click.option("--out", metavar="DIR", help="The run folder.  [default: runs/NAME]")


def default_folder(spec: str) -> str:
    return f"runs/{Path(spec).stem}"


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=1))


def print_tables(tables: Any, *lines: str, err: bool = False) -> None:
    from rich.console import Console

    console = Console(stderr=err, highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = 200
    for table in tables:
        console.print(table.for_terminal())
        if table.note:
            console.print(table.note, soft_wrap=True)
    for line in lines:
        console.print(line, soft_wrap=True)
