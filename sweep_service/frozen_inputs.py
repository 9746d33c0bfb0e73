"""Copying a sweep's plug-ins and small data, so that they can be edited while it runs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from search_spaces.cells import Sweep
from search_spaces.data_paths import data_paths
from search_spaces.errors import BadInput
from sweep_service.cluster import carrying
from trainables.inputs.copies import INDEX, Copies, Module
from trainables.plugins import plugin_files
from trainables.store.files import Files, LocalFiles
from trainables.store.layout import INPUTS


def read_plugins(sweep: Sweep) -> dict[str, Module]:
    """Every Python file of the user's that the sweep's plug-ins import."""
    files = {k: v for each in carrying.plugins(sweep) for k, v in plugin_files(each).items()}
    return {
        name: Module(file=str(file), source=file.read_bytes())
        for name, file in files.items()
        if file.suffix == ".py"
    }


def check_unedited(modules: dict[str, Module]) -> None:
    """Between reading and this, the files were imported and hashed: all three must agree."""
    for module in modules.values():
        if Path(module.file).read_bytes() != module.source:
            raise BadInput(f"{module.file} was edited while the sweep started; run it again")


@contextmanager
def frozen_inputs(files: Files, sweep: Sweep, modules: dict[str, Module]) -> Iterator[None]:
    """Keep the copies for as long as trials run, and no longer, since the rows may be private."""
    files.remove(INPUTS)
    try:
        data = _copied_data(files, sweep) if isinstance(files, LocalFiles) else {}
        files.write(INDEX, Copies(data=data, modules=modules).model_dump_json())
        yield
    finally:
        with suppress(OSError):  # `sweep gc` removes what stays.
            files.remove(INPUTS)


def _copied_data(files: LocalFiles, sweep: Sweep) -> dict[str, str]:
    paths = dict.fromkeys(path for cell in sweep.cells for path in data_paths(cell.settings))
    copies = {}
    for number, path in enumerate(paths):
        # A relative path is into `carried.zip`, which is a copy already.
        is_apart = path.is_absolute() and not Path(files.url).is_relative_to(path)
        if is_apart and not carrying.is_large(path):
            copies[str(path)] = files.full(f"{INPUTS}/{number}/{path.name}")
            carrying.copy(path, Path(copies[str(path)]))
    return copies
