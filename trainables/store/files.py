"""Files under one root, through fsspec."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import fsspec

from search_spaces.errors import BadInput


class Files:
    """Paths are relative to the root, and a file appears whole or not at all."""

    def __init__(self, url: str) -> None:
        if "://" in url:
            raise BadInput(f"{url}: a run folder must be a local or shared path")
        self._fs = fsspec.filesystem("file")
        self.url = str(Path(os.path.expanduser(url)).resolve())  # noqa: PTH111

    def exists(self, path: str) -> bool:
        return self._fs.exists(self._full(path))

    def names(self, folder: str) -> list[str]:
        try:
            entries = self._fs.ls(self._full(folder), detail=False)
        except FileNotFoundError:
            return []
        names = (entry.rpartition("/")[2] for entry in entries)
        return sorted(name for name in names if not name.startswith("."))

    def read(self, path: str) -> bytes:
        return self._fs.cat_file(self._full(path))

    def write(self, path: str, content: bytes | str) -> None:
        with self.staged(path) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)

    @contextmanager
    def staged(self, path: str) -> Iterator[Path]:
        """A local path to fill, which then becomes `path`."""
        target = Path(self._full(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}")
        try:
            yield draft
            draft.replace(target)
        finally:
            self.remove(str(draft.relative_to(self.url)))

    def locked(self, path: str) -> AbstractContextManager[object]:
        """Make others wait who would compute the same file. A holder's death frees it."""
        from filelock import FileLock

        target = Path(self._full(path))
        return FileLock(target.with_name(f".{target.name}.lock"))

    def check_writable(self) -> None:
        """Refuse a root that could not be created or written, without creating it."""
        root = Path(self.url)
        nearest = next(path for path in (root, *root.parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise BadInput(f"{nearest} is not a folder that can be written; choose another --out")

    def local(self, path: str) -> Path:
        """A local path to read a file or folder from."""
        return Path(self._full(path))

    def remove(self, path: str) -> None:
        # Not `fs.rm`, which reads brackets in the root's name as a pattern.
        with suppress(FileNotFoundError):
            full = Path(self._full(path))
            shutil.rmtree(full) if full.is_dir() else full.unlink()

    def _full(self, path: str) -> str:
        return f"{self.url}/{path}"
