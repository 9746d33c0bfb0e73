"""Whether a folder that is given as `--out` is in use for something else."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from search_spaces.errors import BadInput
from trainables.store.files.base import Files

# What a shell, a batch system or a file manager may put there before the command has started.
_IGNORED = re.compile(r".*\.(log|out|err)|log(\.txt)?|lost\+found|Thumbs\.db|desktop\.ini")


def check_output_folder(files: Files, ours: Collection[str] = ()) -> None:
    """Refuse a folder that holds anything but `ours`, logs, hidden files and empty folders."""
    for name in files.names(""):
        path = Path(files.full_path(name))
        is_empty = not (path.is_symlink() or files.names(name) or files.sizes(name))
        if not (name in ours or is_empty or _IGNORED.fullmatch(name) or _is_our_output(path)):
            raise BadInput(
                f"{files.url} already has a {name} of its own; choose another --out, "
                "which must be new or empty"
            )


def _is_our_output(path: Path) -> bool:
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return True
    return False
