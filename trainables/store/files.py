"""Files under one root, which is a local or shared path or an S3 prefix."""

import errno
import os
import shutil
import stat
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import fsspec

from search_spaces.errors import BadInput


def open_files(url: str) -> "Files":
    if "\0" in url:
        raise BadInput(f"{url!r} holds a NUL character, which no path can; remove it")
    if url.startswith("s3://"):
        from trainables.store.s3 import S3Files

        return S3Files(url)
    if "://" in url:
        raise BadInput("a run folder is a local or shared path, or starts with s3://")
    return LocalFiles(url)


class Files(ABC):
    """Paths are relative to the root, and a file appears whole or not at all.

    Names that start with a dot are scratch: drafts, locks and markers. Failures are `OSError`s.
    """

    url: str
    _fs: Any

    def exists(self, path: str) -> bool:
        return self._fs.exists(self.full(path))

    def names(self, folder: str) -> list[str]:
        try:
            entries = self._fs.ls(self.full(folder), detail=False)
        except FileNotFoundError:
            return []
        names = (entry.rpartition("/")[2] for entry in entries)
        return sorted(name for name in names if name and not name.startswith("."))

    def sizes(self, folder: str = "") -> dict[str, int]:
        """Every file at or below `folder`, scratch too, but no symbolic link."""
        root = self._fs._strip_protocol(self.url)
        found = self._fs.find(self.full(folder), detail=True)
        # Some S3 servers keep a folder that has been emptied.
        files = {name: info for name, info in found.items() if info["type"] == "file"}
        return {name[len(root) + 1 :]: info["size"] for name, info in files.items()}

    def read(self, path: str) -> bytes:
        return self._fs.cat_file(self.full(path))

    def write(self, path: str, content: bytes | str) -> None:
        with self.staged(path) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)

    def discard(self, paths: Iterable[str]) -> None:
        """Remove these, and the folders that they leave empty."""
        for path in paths:
            self.remove(path)

    def full(self, path: str) -> str:
        return f"{self.url}/{path}"

    def locked(self, path: str, seconds: float) -> AbstractContextManager[object]:
        """Make others who would compute the same file wait, where the store can, for a while."""
        return nullcontext()

    def free_bytes(self) -> int | None:
        return None

    @contextmanager
    def marker(self) -> Iterator[tuple[str, str]]:
        """A root and the name of a passing file in it, by which to tell who shares this store."""
        name = f".{uuid.uuid4().hex}"
        self.create(name, "")
        try:
            yield self.url, name
        finally:
            self.remove(name)

    def check_writable(self) -> None:
        """Refuse a root that could not be created or written, without creating it."""
        try:
            with self.marker():
                pass
        except (FileExistsError, FileNotFoundError, NotADirectoryError, PermissionError) as error:
            raise BadInput(
                f"{self.url} is not a folder that can be written ({error.strerror or error}); "
                "choose another --out"
            ) from None

    @abstractmethod
    def create(self, path: str, content: str) -> None:
        """Write a file, or raise `FileExistsError`; of two at once, one succeeds."""

    @abstractmethod
    def staged(self, path: str) -> AbstractContextManager[Path]:
        """A local path to fill with a file or a folder, which then becomes `path`.

        Its files get the permissions of the user's umask, whichever library wrote them.
        """

    @abstractmethod
    def fetched(self, path: str) -> AbstractContextManager[Path]:
        """A local path to read a file or a folder from. What is mapped from it stays valid."""

    @abstractmethod
    def move(self, source: str, target: str) -> None:
        """Move a file or a folder, if it is there. Repeating an interrupted move finishes it."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file or a folder, if it is there."""


class LocalFiles(Files):
    def __init__(self, path: str) -> None:
        self._fs = fsspec.filesystem("file")
        self._root = Path(os.path.expanduser(path)).resolve()  # noqa: PTH111
        self.url = str(self._root)
        try:
            self._root.stat()
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise BadInput(f"{self.url} is too long for a path; shorten it") from None

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(e for e in os.listdir(self.full(folder)) if not e.startswith("."))  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def sizes(self, folder: str = "") -> dict[str, int]:
        top, found = self._root / folder, {}
        below = (Path(place, name) for place, _, names in os.walk(top) for name in names)
        for path in chain([top], below):
            with suppress(FileNotFoundError, NotADirectoryError):
                if stat.S_ISREG((info := path.lstat()).st_mode):
                    found[path.relative_to(self._root).as_posix()] = info.st_size
        return dict(sorted(found.items()))

    def read(self, path: str) -> bytes:
        return Path(self.full(path)).read_bytes()

    def write(self, path: str, content: bytes | str) -> None:
        with self._draft(path) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            _flush(draft)
            draft.replace(self._root / path)

    def discard(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.remove(path)
            with suppress(OSError):  # The first that is not empty ends it.
                for parent in Path(path).parents[:-1]:
                    (self._root / parent).rmdir()

    def create(self, path: str, content: str) -> None:
        with self._draft(path) as draft:
            draft.write_text(content)
            _flush(draft)
            (self._root / path).hardlink_to(draft)

    @contextmanager
    def staged(self, path: str) -> Iterator[Path]:
        # In a folder of its own, with whatever passing files its writer makes beside it.
        with self._draft(path) as scratch:
            scratch.mkdir()
            yield (draft := scratch / Path(path).name)
            # A new folder shows the umask, which cannot be read without setting it.
            mode = scratch.stat().st_mode & 0o666
            for file in _files_in(draft):
                if stat.S_IMODE(file.stat().st_mode) != mode:
                    with suppress(PermissionError):  # Some mounts fix every file's mode.
                        file.chmod(mode)
            _flush(draft)
            draft.replace(self._root / path)

    def fetched(self, path: str) -> AbstractContextManager[Path]:
        return nullcontext(self._root / path)

    def move(self, source: str, target: str) -> None:
        if os.path.lexists(self._root / source):
            (self._root / target).parent.mkdir(parents=True, exist_ok=True)
            (self._root / source).replace(self._root / target)

    def remove(self, path: str) -> None:
        # Not `fs.rm`, which reads brackets in the root's name as a pattern.
        with suppress(FileNotFoundError):
            full = self._root / path
            shutil.rmtree(full) if full.is_dir() and not full.is_symlink() else full.unlink()

    @contextmanager
    def locked(self, path: str, seconds: float) -> Iterator[None]:
        from filelock import FileLock, Timeout

        target = self._root / path
        lock = FileLock(target.with_name(f".{target.name}.lock"))
        with suppress(Timeout):
            lock.acquire(seconds)
        try:
            yield
        finally:
            lock.release()

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._nearest).free

    def marker(self) -> Any:
        return Files.marker(LocalFiles(str(self._nearest)))

    @property
    def _nearest(self) -> Path:
        return next(path for path in (self._root, *self._root.parents) if path.exists())

    @contextmanager
    def _draft(self, path: str) -> Iterator[Path]:
        name = str(Path(path).with_name(f".{uuid.uuid4().hex}"))
        (self._root / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            yield self._root / name
        finally:
            self.remove(name)


def _flush(path: Path) -> None:
    """Otherwise a machine that loses power may keep a file's new name, but not its contents."""
    for each in _files_in(path):
        with each.open("rb") as file:
            os.fsync(file.fileno())


def _files_in(path: Path) -> Iterator[Path]:
    return filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])
