"""What a trial printed: a file in `trials/ID/logs/` for each rank of each attempt."""

import re
import threading

from trainables.store.files.base import Files
from trainables.store.layout import TRIALS
from trainables.store.redaction.secrets import redact

HEAD_CHARACTERS, TAIL_CHARACTERS = 30_000, 100_000
_NAME = re.compile(r"([0-9]{4,})-rank([0-9]+)\.txt")


class TrialLog:
    """Collects one rank's output during one attempt, and keeps its beginning and its end.

    `save` rewrites the whole file, since S3 cannot append. Secrets are removed before any cut, so
    that no half of one is left.
    """

    def __init__(self, files: Files, trial_id: str, attempt: int, rank: int) -> None:
        self._files, self._path = files, f"{_folder(trial_id)}/{attempt:04}-rank{rank}.txt"
        self._head, self._left_out = "", 0
        self._parts: list[str] = []
        self._size, self._is_saved = 0, True
        # Storing may print, and must not hold up a thread that prints.
        self._editing, self._saving = threading.RLock(), threading.Lock()

    def write(self, text: str) -> None:
        with self._editing:
            self._parts.append(text)
            self._size, self._is_saved = self._size + len(text), False
            if self._size > 4 * TAIL_CHARACTERS:
                self._shorten()

    def save(self) -> None:
        """Store what is new, if anything is."""
        with self._saving:
            with self._editing:
                if self._is_saved:
                    return
                tail = self._shorten()
                gap = f"\n[{self._left_out:,} characters left out]\n" if self._left_out else ""
                text, self._is_saved = self._head + gap + tail, True
            try:
                self._files.write(self._path, text.encode(errors="backslashreplace"))
            except OSError:  # A log fails no trial, whose own next write will meet the same error.
                self._is_saved = False

    def _shorten(self) -> str:
        tail = redact("".join(self._parts))
        if not self._head and len(tail) > HEAD_CHARACTERS + TAIL_CHARACTERS:
            self._head, tail = tail[:HEAD_CHARACTERS], tail[HEAD_CHARACTERS:]
        if self._head:
            self._left_out += max(0, len(tail) - TAIL_CHARACTERS)
            tail = tail[-TAIL_CHARACTERS:]
        self._parts, self._size = [tail], len(tail)
        return tail


def read_logs(files: Files, trial_id: str) -> dict[tuple[int, int], str]:
    """(attempt, rank) → what it printed, in that order. A rank that was silent has no entry."""
    folder = _folder(trial_id)
    matches = filter(None, map(_NAME.fullmatch, files.names(folder)))
    names = sorted(((int(match[1]), int(match[2])), match[0]) for match in matches)
    return {key: files.read(f"{folder}/{name}").decode(errors="replace") for key, name in names}


def _folder(trial_id: str) -> str:
    return f"{TRIALS}/{trial_id}/logs"
