"""Copying a sweep's plug-ins and small data, so that they can be edited while it runs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from search_spaces.errors import BadInput
from search_spaces.loading.cells import Sweep
from sweep_service.cluster import bundle
from trainables.plugins.imports import plugin_files
from trainables.runtime.inputs.copies import INDEX, InputCopies, ModuleCopy
from trainables.store.files.base import Files
from trainables.store.files.local import LocalFiles
from trainables.store.layout import INPUTS


def read_plugins(sweep: Sweep) -> dict[str, ModuleCopy]:
    """Every Python file of the user's that the sweep's plug-ins import."""
    files = {k: v for plugin in sweep.plugins for k, v in plugin_files(plugin).items()}
    return {
        name: ModuleCopy(file=str(file), source=file.read_bytes())
        for name, file in files.items()
        if file.suffix == ".py"
    }


def check_unedited(modules: dict[str, ModuleCopy]) -> None:
    """Refuse a plug-in that has changed since it was read, as its hash may be of other code."""
    for module in modules.values():
        if Path(module.file).read_bytes() != module.source:
            raise BadInput(f"{module.file} was edited while the sweep started; run it again")


@contextmanager
def frozen_inputs(files: Files, sweep: Sweep, modules: dict[str, ModuleCopy]) -> Iterator[None]:
    """Keep the copies for as long as trials run, and no longer, since the rows may be private."""
    files.remove(INPUTS)
    try:
        data = _copy_data(files, sweep) if isinstance(files, LocalFiles) else {}
        files.write(INDEX, InputCopies(data=data, modules=modules).model_dump_json())
        yield
    finally:
        with suppress(OSError):  # `sweep gc` removes what stays.
            files.remove(INPUTS)


def _copy_data(files: LocalFiles, sweep: Sweep) -> dict[str, str]:
    paths = dict.fromkeys(path for cell in sweep.cells for path in cell.data_paths())
    copies = {}
    for number, path in enumerate(paths):
        # A relative path is into `carried.zip`, which is a copy already.
        needs_copy = path.is_absolute() and not Path(files.url).is_relative_to(path)
        if needs_copy and not bundle.is_large(path):
            copies[str(path)] = files.full_path(f"{INPUTS}/{number}/{path.name}")
            bundle.copy_files(path, Path(copies[str(path)]))
    return copies
