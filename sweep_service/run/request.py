"""What a command asks for: a sweep, its run folder, and where its plug-ins and data are."""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from search_spaces.loading.cells import Sweep
from search_spaces.loading.sweep_file import load_sweep
from sweep_service.cluster import bundle
from sweep_service.cluster.connection import configure_ray
from sweep_service.cluster.jobs import receive_job
from sweep_service.run.cache.places import project_folder
from trainables.store.archives import unzip
from trainables.store.folder import RunFolder


@dataclass(frozen=True)
class SweepRequest:
    """A sweep to run, with all that the driver needs to know besides.

    Its plug-ins and data are either on this machine, with the plug-ins in `plugin_folders`, or in
    `bundle_zip`, which can travel to a cluster.
    """

    sweep: Sweep
    folder: RunFolder
    address: str | None = None
    """The Ray cluster to join; an embedded one is started if None."""
    plugin_folders: tuple[str, ...] = ()
    bundle_zip: bytes | None = None
    """A zip of plug-ins and data, which the sweep names by relative paths."""
    project: Path | None = None
    """The folder for the shared cache's private entries. Without one, those are not shared."""
    rerun_changed: bool = False
    """Whether cells whose plug-ins were edited run again. If not, such an edit is refused."""
    drop_cells: bool = False
    """Whether stored cells that the sweep lacks are dropped. If not, such a sweep is refused."""

    def packed(self) -> "SweepRequest":
        """The same request, with its plug-ins and small data files in `bundle_zip`."""
        if self.bundle_zip:
            return self
        with tempfile.TemporaryDirectory() as scratch:
            sweep = bundle.pack(self.sweep, self.plugin_folders, Path(scratch))
            bundle_zip = bundle.zip_folder(Path(scratch))
        return replace(self, sweep=sweep, plugin_folders=(), bundle_zip=bundle_zip)

    @contextmanager
    def activate(self) -> Iterator["SweepRequest"]:
        """Set up this process for the sweep: Ray's settings, and the path to its files.

        Yields the request to use from then on, which is packed if it is for a cluster.
        """
        configure_ray(self.address)
        request = self.packed() if self.address else self
        if not request.bundle_zip:
            add_to_import_path(request.plugin_folders)
            yield request
            return
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            unzip(request.bundle_zip, Path(scratch))
            add_to_import_path([scratch])
            yield request


def new_request(spec: str, overrides: Sequence[str], out: str, address: str | None) -> SweepRequest:
    sweep = load_sweep(spec, overrides)
    beside = [str(Path(spec).resolve().parent)] if Path(spec).is_file() else []
    folders = find_plugin_folders(sweep, beside)
    return SweepRequest(sweep, RunFolder(out), address, folders, project=project_folder(spec))


def job_request() -> SweepRequest:
    """Inside a job: the request that `sweep submit` sent."""
    sweep, bundle_zip, out = receive_job()
    return SweepRequest(sweep, RunFolder(out), "auto", bundle_zip=bundle_zip)


def add_to_import_path(folders: Sequence[str]) -> None:
    """For this process, and for the workers of an embedded Ray, which inherit its environment."""
    sys.path += folders
    paths = [os.environ.get("PYTHONPATH"), *folders]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def find_plugin_folders(sweep: Sweep, others: Sequence[str]) -> tuple[str, ...]:
    """`others` and the working directory, or nothing if the sweep has no plug-in."""
    folders = dict.fromkeys([*others, str(Path.cwd())])
    return tuple(folders) if sweep.plugins else ()
