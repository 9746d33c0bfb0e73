"""Plug-ins and small local data, packed to travel to a cluster.

The driver stores them in the run folder. It and every rank unpack them into their working
directory, so the sweep names them by relative paths, which are the same in every job.
"""

import io
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from search_spaces.cells import Sweep, expand
from search_spaces.errors import BadInput
from search_spaces.loading import is_data, with_paths
from search_spaces.settings import PlugIn
from trainables.plugin_sources import source_files
from trainables.store.hashing import digest, files_digest

MAX_CARRIED_BYTES = 50_000_000
_DATA = "carried-data"


def plugins(sweep: Sweep) -> list[PlugIn]:
    """One of each name."""
    parts = (
        getattr(c.settings, k) for c in sweep.cells for k in ("method", "optimizer", "benchmark")
    )
    return list({part.name: part for part in parts if isinstance(part, PlugIn)}.values())


def plugin_modules(sweep: Sweep) -> set[str]:
    return {each.name.partition(":")[0] for each in plugins(sweep)}


def pack(sweep: Sweep, plugin_folders: Sequence[str], into: Path) -> Sweep:
    """Copy what travels, and return the sweep that names the copies.

    Models, and data that is too large or not on this machine, must be on every node already.
    """

    def carried(key: str, value: str) -> str:
        source = Path(value)
        if not (is_data(key) and source.exists()) or is_large(source):
            return value
        files = list(_files(source))
        name = f"{_DATA}/{digest([files_digest([file]) for file in files])[:10]}/{source.name}"
        copy(source, into / name)
        return name

    for source in _plugin_sources(sweep, plugin_folders):
        if is_large(source):
            raise BadInput(
                f"{source} is over {MAX_CARRIED_BYTES:,} bytes, too large to travel with the "
                "sweep; install it on every node, and run from another folder"
            )
        copy(source, into / source.name)
    return expand(with_paths(sweep.document, carried))


def local_paths(sweep: Sweep) -> set[str]:
    """Models and data that the nodes must see for themselves."""
    found: list[str] = []
    with_paths(sweep.document, lambda _, value: found.append(value))
    return {value for value in found if Path(value).is_absolute()}


def zipped(root: Path) -> bytes | None:
    if not (files := list(_files(root))):
        return None
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for file in files:
                archive.write(file, file.relative_to(root))
        return buffer.getvalue()


def unzip(content: bytes, into: Path) -> None:
    zipfile.ZipFile(io.BytesIO(content)).extractall(into)


def _plugin_sources(sweep: Sweep, folders: Sequence[str]) -> set[Path]:
    """Whole top-level packages, since their code may read the files beside it."""
    return {
        (file, *file.parents)[name.count(".") + (file.stem == "__init__")]
        for module in plugin_modules(sweep)
        for name, file in source_files(module, folders).items()
    }


def _files(source: Path) -> Iterator[Path]:
    """Hidden files stay behind: that is where keys are kept."""
    if source.is_file():
        yield source
        return
    for child in sorted(source.iterdir()):
        if child.exists() and not child.name.startswith((".", "__pycache__")):
            yield from _files(child)


def is_large(source: Path) -> bool:
    total = 0
    return any((total := total + f.stat().st_size) > MAX_CARRIED_BYTES for f in _files(source))


def copy(source: Path, target: Path) -> None:
    for file in _files(source):
        place = target / file.relative_to(source)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, place)
