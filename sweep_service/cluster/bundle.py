"""Plug-ins and small local data, packed to travel to a cluster.

The driver stores them in the run folder. It and every rank unpack them into their working
directory, so the sweep names them by relative paths, which are the same in every job.
"""

import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

from search_spaces.errors import BadInput
from search_spaces.loading.cells import Sweep, declared_paths
from search_spaces.loading.expansion import expand
from search_spaces.loading.plugin_source import path_reader
from search_spaces.loading.undeclared_paths import guessed_paths, undeclared_path
from search_spaces.paths import Location
from search_spaces.schema.components import PlugIn
from search_spaces.schema.find_paths import map_paths
from trainables.plugins.source_files import source_files, visible_files
from trainables.store.archives import unzip
from trainables.store.hashing import digest, files_digest

MAX_CARRIED_BYTES = 50_000_000
_DATA = "carried-data"


def pack(
    sweep: Sweep, plugin_folders: Sequence[str], into: Path, plugins: Sequence[PlugIn] | None = None
) -> Sweep:
    """Copy the plug-ins and small data to `into`, and return the sweep that names the copies.

    Models, and data that is too large or not on this machine, must be on every node already.
    `plugins` are those to copy, if not all.
    """

    def copy_data(_: str, text: str, location: Location) -> str:
        if not _travels(text, location):
            return text
        source = Path(text)
        files = list(visible_files(source))
        name = f"{_DATA}/{digest([files_digest([file]) for file in files])[:10]}/{source.name}"
        copy_files(source, into / name)
        return name

    for source in _plugin_sources(sweep.plugins if plugins is None else plugins, plugin_folders):
        if is_large(source):
            raise BadInput(
                f"{source} is over {MAX_CARRIED_BYTES:,} bytes, too large to travel with the "
                "sweep; install it on every node, and run from another folder"
            )
        copy_files(source, into / source.name)
    declared = path_reader(plugin_folders, declared_paths(sweep.cells))
    document = map_paths(sweep.document, copy_data, declared)
    for setting, location in guessed_paths(document, declared, document):
        if setting.text.startswith("/") and _travels(setting.text, location):
            raise undeclared_path(setting, location)
    return expand(document, declared)


def extend(
    bundle_zip: bytes, sweep: Sweep, added: Sequence[PlugIn], plugin_folders: Sequence[str]
) -> tuple[Sweep, bytes | None]:
    """Add plug-ins and their data to a bundle. A module that it has already is replaced."""
    with tempfile.TemporaryDirectory() as scratch:
        unzip(bundle_zip, Path(scratch))
        sweep = pack(sweep, plugin_folders, Path(scratch), added)
        return sweep, zip_folder(Path(scratch))


def _travels(path: str, location: Location) -> bool:
    return location is Location.DATA and os.path.exists(path) and not is_large(Path(path))  # noqa: PTH110


def local_paths(sweep: Sweep) -> set[str]:
    """Models and data that the nodes must see for themselves."""
    return {text for c in sweep.cells for _, text, _ in c.paths() if Path(text).is_absolute()}


def zip_folder(root: Path) -> bytes | None:
    if not (files := list(visible_files(root))):
        return None
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for file in files:
                archive.write(file, file.relative_to(root))
        return buffer.getvalue()


def _plugin_sources(plugins: Sequence[PlugIn], folders: Sequence[str]) -> set[Path]:
    """Whole top-level packages, since their code may read the files beside it."""
    return {
        (file, *file.parents)[name.count(".") + (file.stem == "__init__")]
        for plugin in plugins
        for name, file in source_files(plugin.name.partition(":")[0], folders).items()
    }


def is_large(source: Path) -> bool:
    sizes = accumulate(file.stat().st_size for file in visible_files(source))
    return any(total > MAX_CARRIED_BYTES for total in sizes)


def copy_files(source: Path, target: Path) -> None:
    for file in visible_files(source):
        destination = target / file.relative_to(source)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, destination)
