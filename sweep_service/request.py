"""A sweep, where its results go, and where its plug-ins and data are found."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from search_spaces.cells import Sweep, expand
from search_spaces.loading import load_sweep, overridden
from sweep_service.cluster import carrying
from sweep_service.stored_sweep import stored_document
from trainables.store.folder import RunFolder


@dataclass(frozen=True)
class Request:
    sweep: Sweep
    folder: RunFolder
    address: str | None = None
    """The Ray cluster to join; an embedded one is started if None."""
    plugin_folders: tuple[str, ...] = ()
    carried: bytes | None = None
    """A zip of plug-ins and data, which the sweep names by relative paths."""

    def packed(self) -> "Request":
        """The same, needing nothing that only this machine has but models and large data."""
        if self.carried:
            return self
        with tempfile.TemporaryDirectory() as scratch:
            sweep = carrying.pack(self.sweep, self.plugin_folders, Path(scratch))
            carried = carrying.zipped(Path(scratch))
        return replace(self, sweep=sweep, plugin_folders=(), carried=carried)

    @contextmanager
    def unpacked(self) -> Iterator[None]:
        """Let this process and an embedded Ray find its files."""
        if not self.carried:
            find_plugins_in(self.plugin_folders)
            yield
            return
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            carrying.unzip(self.carried, Path(scratch))
            find_plugins_in([scratch])
            yield


def new_request(spec: str, overrides: Sequence[str], out: str, address: str | None) -> Request:
    sweep = load_sweep(spec, overrides)
    beside = [str(Path(spec).resolve().parent)] if Path(spec).is_file() else []
    return Request(sweep, RunFolder(out), address, _plugin_folders(sweep, beside))


def resumed_request(out: str, overrides: Sequence[str], address: str | None) -> Request:
    folder = RunFolder(out)
    sweep = expand(overridden(stored_document(folder), overrides))
    if carried := folder.carried():
        return Request(sweep, folder, address, carried=carried)
    return Request(sweep, folder, address, _plugin_folders(sweep, folder.manifest.plugin_folders))


def find_plugins_in(folders: Sequence[str]) -> None:
    sys.path += folders
    paths = [os.environ.get("PYTHONPATH"), *folders]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def _plugin_folders(sweep: Sweep, others: Sequence[str]) -> tuple[str, ...]:
    folders = dict.fromkeys([*others, str(Path.cwd())])
    return tuple(folders) if carrying.plugin_modules(sweep) else ()
