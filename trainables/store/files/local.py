"""A run folder on a local or shared file system."""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import fsspec

from search_spaces.errors import BadInput
from trainables.store.files.base import Files


class LocalFiles(Files):
    """Writes each file under a hidden name, flushes it, and renames it into place."""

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
            return sorted(e for e in os.listdir(self.full_path(folder)) if not e.startswith("."))  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def sizes(self, folder: str = "") -> dict[str, int]:
        top, sizes = self._root / folder, {}
        below = (Path(parent, name) for parent, _, names in os.walk(top) for name in names)
        for path in chain([top], below):
            with suppress(FileNotFoundError, NotADirectoryError):
                if stat.S_ISREG((info := path.lstat()).st_mode):
                    sizes[path.relative_to(self._root).as_posix()] = info.st_size
        return dict(sorted(sizes.items()))

    def read(self, path: str) -> bytes:
        return Path(self.full_path(path)).read_bytes()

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
    def staging(self, path: str) -> Iterator[Path]:
        # In a folder of its own, with whatever temporary files its writer makes beside it.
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

    def fetch(self, path: str) -> AbstractContextManager[Path]:
        return nullcontext(self._root / path)

    def move(self, source: str, target: str) -> None:
        if os.path.lexists(self._root / source):
            (self._root / target).parent.mkdir(parents=True, exist_ok=True)
            (self._root / source).replace(self._root / target)

    def remove(self, path: str) -> None:
        # Not `fs.rm`, which reads brackets in the root's name as a pattern.
        with suppress(FileNotFoundError):
            target = self._root / path
            is_folder = target.is_dir() and not target.is_symlink()
            shutil.rmtree(target) if is_folder else target.unlink()

    @contextmanager
    def lock(self, path: str, seconds: float) -> Iterator[None]:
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
    for file_path in _files_in(path):
        with file_path.open("rb") as file:
            os.fsync(file.fileno())


def _files_in(path: Path) -> Iterator[Path]:
    return filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])
