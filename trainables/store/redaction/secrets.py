"""Keeping tokens, keys and passwords out of what is stored or shown."""

import os
import re
from contextlib import suppress
from pathlib import Path

from trainables.store.redaction.urls import REDACTED, scrub_text

_SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|_KEY|_KEY_ID|WEBHOOK_URL)$", re.IGNORECASE)
# Shorter values, such as `1` or `true`, are switches.
_SHORTEST = 6


def redact(text: str) -> str:
    """`text` without the secrets that this process was given, or any address's credentials."""
    secrets = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    hub = os.environ.get("HF_HOME", "~/.cache/huggingface")
    for path in (os.environ.get("RAY_AUTH_TOKEN_PATH", "~/.ray/auth_token"), f"{hub}/token"):
        with suppress(OSError, RuntimeError):
            secrets.append(Path(path).expanduser().read_text().strip())
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, REDACTED)
    return scrub_text(text)


def describe_connection_error(error: BaseException, has_credentials: bool) -> str:
    """One line on why an address could not be used.

    Libraries echo an address in pieces, escaped or not, and take parts of a password for a host or
    a port. So where it has credentials, only the errors' types and the system's messages are given.
    """
    if not has_credentials:
        return redact(str(error)).partition("\n")[0]
    names: dict[str, None] = {}
    link: BaseException | None = error
    for _ in range(10):
        if link:
            number = link.errno if isinstance(link, OSError) else None
            known = isinstance(number, int) and number > 0
            names[os.strerror(number) if number and known else type(link).__name__] = None
            link = link.__cause__ or link.__context__
    return f"{', '.join(names)}; the message is withheld, as it may quote the credentials"
