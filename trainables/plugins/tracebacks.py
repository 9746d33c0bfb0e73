"""Finding the user's own line in a traceback, and telling a mistake in code from an accident."""

import json
import linecache
import re
import site
import sys
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import FrameType

from search_spaces.errors import BadInput

_OUR_PACKAGES = ("search_spaces", "trainables", "sweep_service")
_MISTAKES = (NameError, AttributeError, TypeError, LookupError, ValueError, ArithmeticError)
_OTHER_MISTAKES = (AssertionError, NotImplementedError, RecursionError, ImportError, SyntaxError)
# torch raises these as plain `RuntimeError`s, as it does a lost GPU or peer.
_WRONG_TENSORS = re.compile(
    r"The size of tensor a |shapes cannot be multiplied|Sizes of tensors must match"
    r"|is invalid for input of size|stack expects each tensor|cannot be converted to Scalar"
    r"|does not require grad|modified by an inplace operation|to be on the same device"
    r"|Boolean value of Tensor|backward through the graph a second time"
)
# What these raise may come from a disk or a peer, whatever its type.
_NOT_ONLY_COMPUTING = ("trainables.store", "trainables.tune", "torch.distributed")


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_users(frame: FrameType, packages: Collection[str] = ()) -> bool:
    """Whether the frame is in one of `packages`, or in code that is neither ours nor installed."""
    package = package_of(frame)
    if package in packages:
        return True
    installed = (*site.getsitepackages(), site.getusersitepackages(), sys.base_prefix + "/lib", "<")
    return package not in _OUR_PACKAGES and not frame.f_code.co_filename.startswith(installed)


def users_lines(error: BaseException, packages: Collection[str] = ()) -> list[tuple[str, int]]:
    """The file and line of each of the user's frames that `error` came through, innermost last."""
    frames = traceback.walk_tb(error.__traceback__)
    return [(frame.f_code.co_filename, line) for frame, line in frames if is_users(frame, packages)]


def users_place(error: BaseException) -> str | None:
    """Such as `/lab/my_lab.py, line 3`."""
    return next((f"{file}, line {line}" for file, line in reversed(users_lines(error))), None)


def quoted_lines(lines: list[tuple[str, int]]) -> str:
    """The last few of `lines`, each with its code, in the form that editors link to."""
    return "\n".join(
        f'  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'
        for file, line in lines[-3:]
    )


def causes(error: BaseException) -> Iterator[BaseException]:
    """The error, and those that led to it."""
    link: BaseException | None = error
    for _ in range(10):
        if link is not None:
            yield link
            link = link.__cause__ or link.__context__


def is_about_tensors(error: BaseException) -> bool:
    """Whether torch refused the shapes, devices or graph of its arguments."""
    return type(error) is RuntimeError and bool(_WRONG_TENSORS.search(str(error)))


def is_outage(error: BaseException) -> bool:
    """Whether it follows from a failure to read a file or a server's answer."""
    return any(isinstance(link, OSError | json.JSONDecodeError) for link in causes(error))


def will_repeat(error: BaseException) -> bool:
    """Whether the same code on the same rows would raise this again.

    It must be of a kind that wrong code raises, come from code that only computes, and follow from
    no outage. When in doubt, it may be an accident.
    """
    if is_outage(error):
        return False
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if not frames or str(frames[-1].f_globals.get("__name__")).startswith(_NOT_ONLY_COMPUTING):
        return False
    computes = is_users(frames[-1]) or package_of(frames[-1]) in ("trainables", "torch", "numpy")
    return computes and (isinstance(error, _MISTAKES + _OTHER_MISTAKES) or is_about_tensors(error))


@contextmanager
def refusing_users_errors() -> Iterator[None]:
    """Turn an error in the user's code into `BadInput` that shows their lines, and none of ours."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        if not (lines := users_lines(error)):
            raise
        summary = f"{type(error).__name__}: {error}"
        raise PlugInError(f"a plug-in fails:\n{quoted_lines(lines)}\n{summary}") from error


class PlugInError(BadInput):
    """The user's code raised an error while it was checked. That error is the `__cause__`."""
