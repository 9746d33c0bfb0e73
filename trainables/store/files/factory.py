"""From a run folder's address to its files."""

from search_spaces.errors import BadInput
from trainables.store.files.base import Files
from trainables.store.files.local import LocalFiles


def open_files(url: str) -> Files:
    if "\0" in url:
        raise BadInput(f"{url!r} holds a NUL character, which no path can; remove it")
    if url.startswith("s3://"):
        from trainables.store.files.s3 import S3Files

        return S3Files(url)
    if "://" in url:
        raise BadInput("a run folder is a local or shared path, or starts with s3://")
    return LocalFiles(url)
