"""Files under one root, which is a local or shared path or an S3 prefix."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput


class Files(ABC):
    """The files under one root. Paths are relative to it, and a file appears whole or not at all.

    Names that start with a dot are scratch: drafts, locks and markers. Failures are `OSError`s. The
    methods here go through the fsspec file system `_fs`; `open_files` picks the subclass.
    """

    url: str
    _fs: Any

    def exists(self, path: str) -> bool:
        return self._fs.exists(self.full_path(path))

    def names(self, folder: str) -> list[str]:
        """The sorted names in a folder, without scratch. Empty if there is no such folder."""
        try:
            entries = self._fs.ls(self.full_path(folder), detail=False)
        except FileNotFoundError:
            return []
        names = (entry.rpartition("/")[2] for entry in entries)
        return sorted(name for name in names if name and not name.startswith("."))

    def sizes(self, folder: str = "") -> dict[str, int]:
        """Every file at or below `folder`, scratch too, but no symbolic link."""
        root = self.url.partition("://")[2]
        entries = self._fs.find(self.full_path(folder), detail=True)
        # Some S3 servers keep a folder that has been emptied.
        files = {name: info for name, info in entries.items() if info["type"] == "file"}
        return {name[len(root) + 1 :]: info["size"] for name, info in files.items()}

    def read(self, path: str) -> bytes:
        return self._fs.cat_file(self.full_path(path))

    def write(self, path: str, content: bytes | str) -> None:
        with self.staging(path) as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)

    def discard(self, paths: Iterable[str]) -> None:
        """Remove these, and the folders that they leave empty."""
        for path in paths:
            self.remove(path)

    def full_path(self, path: str) -> str:
        return f"{self.url}/{path}"

    def lock(self, path: str, seconds: float) -> AbstractContextManager[object]:
        """Make others who would compute the same file wait, where the store can, for a while."""
        return nullcontext()

    def free_bytes(self) -> int | None:
        return None

    @contextmanager
    def marker(self) -> Iterator[tuple[str, str]]:
        """Write a temporary file, and yield its root and name.

        Another machine shares this store if it sees that file.
        """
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
    def staging(self, path: str) -> AbstractContextManager[Path]:
        """A local path to fill with a file or a folder, which then becomes `path`.

        Its files get the permissions of the user's umask, whichever library wrote them.
        """

    @abstractmethod
    def fetch(self, path: str) -> AbstractContextManager[Path]:
        """A local path to read a file or a folder from. What is mapped from it stays valid."""

    @abstractmethod
    def move(self, source: str, target: str) -> None:
        """Move a file or a folder, if it is there. Repeating an interrupted move finishes it."""

    @abstractmethod
    def remove(self, path: str) -> None:
        """Remove a file or a folder, if it is there."""
