"""The error that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class BadInput(ValueError):
    """A setting, file or folder is wrong. The message says what to change; commands exit 2."""


class ChangedInput(BadInput):
    """A file is not what the sweep began with. That is no trial's fault, so the sweep stops."""


def missing_extra(purpose: str, extra: str) -> BadInput:
    return BadInput(f"{purpose} needs more packages; pip install 'sweep-service[{extra}]'")


def unknown(kind: str, given: object, known: Iterable[str]) -> str:
    """Say that `given` is not one of `known`, naming the nearest."""
    names = sorted(known)
    nearest = get_close_matches(str(given).lower(), names, n=1)
    advice = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"
    return f"unknown {kind} '{given}'; {advice}"
