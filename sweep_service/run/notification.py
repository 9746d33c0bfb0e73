"""Telling the user that a sweep has ended, by a command or a webhook.

Both come from whoever runs the command, and never from a sweep file or a run folder. So neither is
stored, and resuming someone else's folder runs no command of theirs.
"""

import html
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Self

from search_spaces.errors import BadInput

COMMAND_VARIABLE, WEBHOOK_VARIABLE = "SWEEP_NOTIFY_COMMAND", "SWEEP_WEBHOOK_URL"
# Both together must end within the time that `sweep stop` leaves a job.
TIMEOUT_SECONDS = 15.0


@dataclass(frozen=True)
class Ending:
    """How a run of a sweep ended. It holds no error's message, which could quote a private row."""

    name: str
    out: str
    state: str
    """`completed`, `failed`, `unfinished`, `stopped` or `refused`."""

    @property
    def document(self) -> dict[str, str]:
        """Chat services show `text`. In code spans, a name can be no link and mention nobody."""
        name, out = (
            html.escape(re.sub(r"[`\s]+", " ", text), quote=False) for text in (self.name, self.out)
        )
        return asdict(self) | {"text": f"Sweep `{name}` in `{out}`: {self.state}"}


@dataclass(frozen=True)
class Notifier:
    """Runs a shell command and posts to a webhook, if there are any. Neither can fail the sweep."""

    command: str | None
    webhook: str | None = field(repr=False)

    @classmethod
    def from_environment(cls, command: str | None) -> Self:
        webhook = os.environ.get(WEBHOOK_VARIABLE, "").strip()
        if webhook and not re.fullmatch(r"https?://\S+", webhook):
            raise BadInput(f"{WEBHOOK_VARIABLE} must be an https:// or http:// address; correct it")
        return cls(command, webhook or None)

    def send(self, ending: Ending, warn: Callable[[str], None]) -> None:
        if self.webhook and (problem := _post(self.webhook, ending)):
            warn(f"Warning: the webhook in {WEBHOOK_VARIABLE} {problem}.")
        if self.command and (problem := _run(self.command, ending)):
            warn(f"Warning: the command of --notify-command {problem}.")


def _post(url: str, ending: Ending) -> str | None:
    """Return what went wrong, without the library's message, which repeats the address."""
    import requests

    problems: list[str | None] = []

    def post() -> None:
        try:
            with requests.post(
                url, json=ending.document, timeout=60, allow_redirects=False, stream=True
            ) as answer:
                code = answer.status_code
            problems.append(None if code < 300 else f"answered with status {code}")
        except Exception as error:
            problems.append(f"could not be reached ({type(error).__name__})")

    # The library's limit is on each read, so a server that trickles would hold it for ever.
    thread = threading.Thread(target=post, daemon=True)
    thread.start()
    thread.join(TIMEOUT_SECONDS)
    return problems[0] if problems else f"did not answer within {TIMEOUT_SECONDS:g} s"


def _run(command: str, ending: Ending) -> str | None:
    """The sweep's own text reaches the command in variables and on stdin, never as shell code."""
    # A command that starts another sweep must not be run again at the end of that one.
    environment = {name: value for name, value in os.environ.items() if name != COMMAND_VARIABLE}
    environment |= {f"SWEEP_{k.upper()}": v.replace("\0", "") for k, v in asdict(ending).items()}
    try:
        with tempfile.TemporaryFile() as document:
            document.write(json.dumps(ending.document).encode())
            document.seek(0)
            # Its output goes to stderr, since stdout may be one JSON document.
            process = subprocess.Popen(
                command, shell=True, stdin=document, stdout=2, env=environment, process_group=0
            )
    except (OSError, ValueError) as error:
        return f"could not be started ({type(error).__name__})"
    try:
        code = process.wait(TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return f"was killed after {TIMEOUT_SECONDS:g} s"
    finally:
        if process.returncode is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    return f"exited with {code}" if code else None
