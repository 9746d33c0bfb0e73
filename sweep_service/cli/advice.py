"""Advice on `--out`, for the commands that are given their run folder in another way."""

import re

# The checks of a run folder word their advice for `sweep run`.
_WITHOUT_OUT = {
    r"\. Choose another --out": ". Undo that change, or `sweep run` it in a new folder",
    r"stop it, or choose another --out": "or stop it",
    r"(?<=be written )(\(.*\)); choose another --out": r"\1; copy it to one that can",
    r"choose another --out": "choose another folder",
    r"with another --out": "in a new folder",
    r"with the same --out": "into this folder",
    r"give --out a path": "move the run folder to a path",
    r"the folder that was given to --out": "a run folder, as `sweep list` shows them",
    r"another --out": "another run folder",
}


def without_out_option(message: str) -> str:
    for advice, reworded in _WITHOUT_OUT.items():
        message = re.sub(advice, reworded, message)
    return message
