"""A folder of cache entries that any number of processes may read, add to and clear at once.

It needs no locks. An entry is a folder that appears by one rename, never changes, and goes by one
rename. Whoever reads it checks each file as it is copied, so damage or a removal is only a miss.
"""

import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from trainables.store.checksums import read_record, write_record
from trainables.store.corruption import CorruptFile
from trainables.store.files.local import LocalFiles
from trainables.store.layout import DRAFT
from trainables.store.records import Record, Step

_NAME = re.compile(r"(model|scores|frozen)(-[0-9a-f]{20})+")
_RECORD = "entry.json"
_ABANDONED_SECONDS = 24 * 3600
_CHUNK_BYTES = 2**22


class Miss(Exception):
    """An entry is not there, or is not as it was written."""


class Entry(Record):
    """`entry.json`. Its own checksum covers the entry's name."""

    files: dict[str, str]
    """Each file's name → its checksum."""
    steps: tuple[Step, ...] = ()
    """Those of the trial that made it."""


@dataclass(frozen=True)
class Usage:
    """What one entry takes, and when a sweep last stored or read it."""

    name: str
    bytes: int
    used: float

    @property
    def kind(self) -> str:
        return self.name.partition("-")[0] if _NAME.fullmatch(self.name) else "unfinished"


class Entries:
    """The entries under `root`, which only their owner can read. Other files there are left alone.

    entries.add("model-0123456789abcdef0123", {"config.json": path})
    entries.copy(name, entries.read(name), "config.json", target)
    """

    def __init__(self, root: Path) -> None:
        self.root = root

    def has(self, name: str) -> bool:
        """Another user's entry does not count, since they could have put anything there."""
        try:
            return (self.root / name).lstat().st_uid == os.geteuid()
        except OSError:
            return False

    def names(self, prefix: str = "") -> list[str]:
        return [
            name for name in self._listing() if name.startswith(prefix) and _NAME.fullmatch(name)
        ]

    def read(self, name: str) -> Entry:
        if not self.has(name):
            raise Miss(name)
        try:
            entry = read_record(LocalFiles(str(self.root)), f"{name}/{_RECORD}", Entry)
        except (CorruptFile, OSError):
            self.remove(name)
            raise Miss(name) from None
        with suppress(OSError):
            os.utime(self.root / name)
        return entry

    def copy(self, name: str, entry: Entry, file: str, target: Path) -> None:
        """Copy one of an entry's files. After a `Miss`, `target` must not be used."""
        try:
            is_whole = _copy(self.root / name / "files" / file, target) == entry.files[file]
        except (FileNotFoundError, IsADirectoryError, PermissionError):
            is_whole = False
        if not is_whole:
            self.remove(name)  # So that the value can be stored again, once it is computed.
            raise Miss(name)

    def add(
        self,
        name: str,
        files: Mapping[str, Path],
        steps: tuple[Step, ...] = (),
        expected: Mapping[str, str] | None = None,
    ) -> None:
        """Store copies of `files`, unless they lack the `expected` checksums or are stored."""
        self.create()
        self.remove_abandoned()
        if shutil.disk_usage(self.root).free < 2 * sum(f.stat().st_size for f in files.values()):
            raise OSError(f"{self.root} has too little room; see `sweep cache`")
        scratch = self.root / f".{uuid.uuid4().hex}"
        scratch.mkdir(0o700)
        try:
            if scratch.stat().st_mode & 0o077:
                raise OSError(f"the file system of {self.root} would let others read it")
            draft = scratch / name
            checksums = {file: _copy(path, draft / "files" / file) for file, path in files.items()}
            if expected not in (None, checksums):
                return
            entry = Entry(files=checksums, steps=steps)
            write_record(LocalFiles(str(scratch)), f"{name}/{_RECORD}", entry)
            for path in (draft, *draft.rglob("*")):
                path.chmod(0o700 if path.is_dir() else 0o600)
            try:
                draft.rename(self.root / name)
            except OSError:
                if not (self.root / name).exists():
                    raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def create(self) -> None:
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        # A folder of the user's own, which SWEEP_CACHE may name, is not hidden from git.
        if not self._listing():
            with suppress(FileExistsError):
                ignore = os.open(
                    self.root / ".gitignore", os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600
                )
                with os.fdopen(ignore, "w") as file:
                    file.write("*\n")

    def remove(self, name: str) -> None:
        with suppress(OSError):
            gone = (self.root / name).rename(self.root / f".{uuid.uuid4().hex}")
            shutil.rmtree(gone, ignore_errors=True)

    def remove_abandoned(self) -> None:
        """Remove what killed processes left half written or half removed."""
        for name in filter(DRAFT.fullmatch, self._listing()):
            with suppress(OSError):
                if (self.root / name).stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    self.remove(name)

    def usage(self) -> Iterator[Usage]:
        """Every entry, and every unfinished one."""
        files = LocalFiles(str(self.root))
        for name in self._listing():
            if (_NAME.fullmatch(name) or DRAFT.fullmatch(name)) and self.has(name):
                with suppress(FileNotFoundError):
                    used = (self.root / name).stat().st_mtime
                    yield Usage(name, sum(files.sizes(name).values()), used)

    def _listing(self) -> list[str]:
        try:
            return sorted(path.name for path in self.root.iterdir())
        except OSError:
            return []


def _copy(source: Path, target: Path) -> str:
    """Copy a file, and return the checksum of the very bytes that were written."""
    total = hashlib.sha256()
    with source.open("rb") as reader:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as writer:
            while chunk := reader.read(_CHUNK_BYTES):
                total.update(chunk)
                writer.write(chunk)
    return total.hexdigest()
