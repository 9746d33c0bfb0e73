"""Keeping tokens, keys and passwords out of what is stored or shown."""

import os
import re
from contextlib import suppress
from pathlib import Path

_SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|_KEY|_KEY_ID)$", re.IGNORECASE)
# Shorter values, such as `1` or `true`, are switches.
_SHORTEST = 6


def without_password(text: str) -> str:
    """Drop the password of every URI in `text`."""
    text = re.sub(r"(://[^/:@\s]*):(?!\d{2,5}/)\S*@", r"\1@", text)
    return re.sub(r"(?i)(?<=[?&])(password|token)=[^&\s]*&?", "", text)


def redacted(text: str) -> str:
    """`text` without the secrets that this process was given."""
    secrets = [value for name, value in os.environ.items() if _SECRET_NAME.search(name)]
    hub = os.environ.get("HF_HOME", "~/.cache/huggingface")
    for path in (os.environ.get("RAY_AUTH_TOKEN_PATH", "~/.ray/auth_token"), f"{hub}/token"):
        with suppress(OSError, RuntimeError):
            secrets.append(Path(path).expanduser().read_text().strip())
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "[secret]")
    return without_password(text)
