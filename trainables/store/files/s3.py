"""A run folder on S3. Credentials and the endpoint come from the environment, as for `aws`."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput, missing_extra
from trainables.store.files.base import Files
from trainables.store.redaction.urls import contains_credentials

try:
    from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
    from botocore.exceptions import ConnectionError as Unreachable
    from s3fs import S3FileSystem
    from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed
except ImportError as error:
    raise missing_extra("an s3:// folder", "cluster") from error


OUTAGE_SECONDS = 300


class _RetryingFileSystem:
    """s3fs, with all its failures as `OSError`s. A server that has answered once is waited for."""

    def __init__(self) -> None:
        # Other processes write here too, so no listing may be remembered.
        self._fs = S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
        self._has_answered = False

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, getattr(self._fs, name))

    def _call(self, method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        retrying = Retrying(
            retry=retry_if_exception_type((Unreachable, HTTPClientError)),
            stop=stop_after_delay(OUTAGE_SECONDS if self._has_answered else 0),
            wait=wait_fixed(2),
            reraise=True,
        )
        try:
            result = retrying(method, *arguments, **keywords)
        except (BotoCoreError, ClientError) as error:
            raise OSError(f"S3: {error}") from error
        self._has_answered = True
        return result


class S3Files(Files):
    """Needs a server with conditional writes, on which `create` and so the lease rely."""

    def __init__(self, url: str) -> None:
        is_odd = any(mark in url for mark in "@?*[") or contains_credentials(url)
        if is_odd or not url.removeprefix("s3://").strip("/"):
            raise BadInput(
                "write an S3 folder as s3://bucket/prefix, without any of @ ? * [ ; "
                "keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        self.url, self._fs = url.rstrip("/"), _RetryingFileSystem()

    def create(self, path: str, content: str) -> None:
        try:
            self._fs.pipe_file(self.full_path(path), content.encode(), mode="create")
        except OSError as error:
            # s3fs recognises this refusal only in the words of Amazon's own server.
            raise FileExistsError(path) if self.exists(path) else error from None

    @contextmanager
    def staging(self, path: str) -> Iterator[Path]:
        """A folder arrives file by file, so a record that is written later must vouch for it."""
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch, path.rpartition("/")[2])
            for file in Path(scratch).rglob("*"):
                if file.is_file():
                    name = (Path(path).parent / file.relative_to(scratch)).as_posix()
                    self._fs.put_file(str(file), self.full_path(name))

    @contextmanager
    def fetch(self, path: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as scratch:
            for name in self.sizes(path):
                Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
                self._fs.get_file(self.full_path(name), str(Path(scratch, name)))
            yield Path(scratch, path)

    def move(self, source: str, target: str) -> None:
        for name in self.sizes(source):
            moved = target + name.removeprefix(source)
            self._fs.cp_file(self.full_path(name), self.full_path(moved))
        self.remove(source)

    def remove(self, path: str) -> None:
        if names := self.sizes(path):
            self._fs.rm([self.full_path(name) for name in names])
