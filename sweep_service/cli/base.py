"""The `sweep` group, which turns errors into exit codes, and the options that commands share."""

import atexit
import gc
from pathlib import Path
from typing import Any

import click

from search_spaces.errors import BadInput
from sweep_service.cli.advice import without_out_option
from sweep_service.stopping import Stopped, stop_on_os_error
from trainables.store.redaction.secrets import redact


class _BadInputError(click.ClickException):
    exit_code = 2


class _SweepGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for word in args:
            if "\0" in word:
                raise _BadInputError(f"{word!r} holds a NUL character; remove it")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with stop_on_os_error():
                return super().invoke(ctx)
        except Stopped as stop:
            click.echo(f"Stopped: {self._worded(ctx, stop)}.", err=True)
            for note in getattr(stop, "__notes__", ()):
                click.echo(note, err=True)
            ctx.exit(stop.exit_code)
        except BadInput as error:
            raise _BadInputError(redact(self._worded(ctx, error))) from error
        except click.UsageError as error:  # It echoes an argument that it did not expect.
            raise click.UsageError(redact(error.format_message()), error.ctx) from None

    def _worded(self, ctx: click.Context, error: BaseException) -> str:
        """The error's message, with no advice on an `--out` that this command does not take."""
        command = self.commands.get(ctx.invoked_subcommand or "")
        # A job's messages are read by the user of `sweep submit`.
        if not command or command.hidden or any("--out" in each.opts for each in command.params):
            return str(error)
        return without_out_option(str(error))


@click.group(cls=_SweepGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sweep-service")
def main() -> None:
    """Learning-rate sweeps for LLM unlearning. Start with: sweep run smoke --out runs/smoke

    In the commands' help, SPEC is a preset's name or a sweep file, KEY=VALUE overrides one of its
    settings (such as train.epochs=5), and DIR is a run folder.

    Exit codes: 0 done, 1 something failed, 2 bad input, 128 + N stopped by signal N.
    """
    atexit.register(gc.freeze)  # Searching all that torch imports for garbage takes seconds.


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
overrides_argument = click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
folder_argument = click.argument("path", metavar="DIR")
out_option = click.option("--out", metavar="DIR", help="The run folder.  [default: runs/NAME]")


def default_folder(spec: str) -> str:
    return f"runs/{Path(spec).stem}"
