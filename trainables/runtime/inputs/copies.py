"""The copies that a running driver keeps in the run folder, and reading from them."""

import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType
from typing import Any

from pydantic import ConfigDict, Field

from search_spaces.loading.cells import Cell
from search_spaces.schema.find_paths import map_paths
from search_spaces.schema.sweep import CellSettings
from trainables.store.files.base import Files
from trainables.store.layout import INPUTS
from trainables.store.records import Record

INDEX = f"{INPUTS}/index.json"


class ModuleCopy(Record):
    """One file of a plug-in."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    file: str
    source: bytes


class InputCopies(Record):
    """The index of the copies that a driver makes of a sweep's data and plug-ins when it starts.

    Workers read the copies, so a user may edit the originals while the sweep runs.
    """

    data: dict[str, str] = Field(default_factory=dict)
    """The path of a file or folder of rows → that of its copy."""
    modules: dict[str, ModuleCopy] = Field(default_factory=dict)
    """By dotted name."""

    @classmethod
    def load(cls, files: Files) -> "InputCopies":
        return cls.model_validate_json(files.read(INDEX)) if files.exists(INDEX) else cls()

    def redirect(self, cell: Cell) -> CellSettings:
        """The cell's settings, naming the copies."""
        if not self.data:
            return cell.settings
        document = map_paths(
            cell.settings.model_dump(),
            lambda _, path, __: self.data.get(path, path),
            cell.plugin_paths.get,
        )
        return CellSettings.model_validate(document)

    def serve_imports(self) -> None:
        """From here on, this process imports these modules as they were when they were copied."""
        sys.meta_path.insert(0, _Finder(self.modules))


class _Finder(MetaPathFinder):
    """A module keeps its `__file__`, so that it finds the files beside it."""

    def __init__(self, modules: dict[str, ModuleCopy]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: Sequence[str] | None, _: Any = None) -> ModuleSpec | None:
        if not (module := self._modules.get(name)):
            return None
        # On a cluster, each node has the file in a place of its own.
        others = (finder for finder in sys.meta_path if not isinstance(finder, _Finder))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        file = (spec and spec.origin) or module.file
        return spec_from_file_location(name, file, loader=_Loader(name, file, module.source))


class _Loader(SourceFileLoader):
    def __init__(self, name: str, file: str, source: bytes) -> None:
        super().__init__(name, file)
        self._source = source

    def get_code(self, name: str) -> CodeType:
        return self.source_to_code(self._source, self.path)
