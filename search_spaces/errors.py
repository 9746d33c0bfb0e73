"""Errors in what a user has given: a setting, a file or a folder."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class BadInput(ValueError):
    """A setting, file or folder is wrong. The message says what to change.

    A command prints the message without a traceback, and exits with code 2. A plug-in raises it
    to refuse its arguments before the first trial:

        if not 0 < weight <= 1:
            raise BadInput(f"method.weight is {weight}; give a number above 0 and up to 1")
    """


class BadSetting(BadInput):
    """A wrong setting, with the dotted key by which its line in the sweep file is found.

    In a pydantic validator, `key` counts from the section or field that is being validated.
    `value` picks out the wrong one where the file has several for the key, as an axis does.
    """

    def __init__(self, message: str, key: str = "", value: object = None) -> None:
        super().__init__(message)
        self.key, self.value = key, value
        self.errors: Sequence[BadSetting] = ()
        """The single errors, if this one is a `group` of them."""

    @classmethod
    def group(cls, errors: Sequence["BadSetting"]) -> "BadSetting":
        group = cls("\n".join(map(str, errors)))
        group.errors = errors
        return group


class ChangedInput(BadInput):
    """A file is not what the sweep began with. That is no trial's fault, so the sweep stops."""


def missing_extra(purpose: str, extra: str) -> BadInput:
    return BadInput(f"{purpose} needs more packages; pip install 'sweep-service[{extra}]'")


def did_you_mean(noun: str, name: object, known: Iterable[str]) -> str:
    """A message that `name` is an unknown `noun`, which suggests the nearest of `known`."""
    names = sorted(known)
    by_lower = {known.lower(): known for known in names}
    nearest = [by_lower[match] for match in get_close_matches(str(name).lower(), by_lower, n=1)]
    advice = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"
    return f"unknown {noun} '{name}'; {advice}"
