"""Importing the code that a sweep file names, checking its arguments, and finding its files."""

import inspect
import pkgutil
import site
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput, did_you_mean
from search_spaces.loading.cells import Cell
from search_spaces.loading.plugin_source import PATH_TYPE, path_reader
from search_spaces.paths import Location
from search_spaces.schema.components import Component, PlugIn
from search_spaces.schema.find_paths import find_locations
from trainables.plugins.source_files import source_files, visible_files
from trainables.plugins.tracebacks import refusing_users_errors
from trainables.store.hashing import digest, files_digest


def load_implementation(settings: Component) -> Any:
    """The class or function that `settings` name, whether built in or a plug-in."""
    try:
        with refusing_users_errors():
            return pkgutil.resolve_name(settings.import_path)
    except AttributeError as error:
        known = [name for name in dir(error.obj) if not name.startswith("_")]
        problem = did_you_mean("name", error.name, known)
        raise BadInput(f"cannot import {settings.import_path}: {problem}") from error
    except SyntaxError as error:
        raise BadInput(f"cannot import {settings.import_path}: {error}") from error
    except ImportError as error:
        raise BadInput(
            f"cannot import {settings.import_path}: {error}. "
            "Install its package, or add its folder to PYTHONPATH"
        ) from error


def data_file_hashes(plugin: Component) -> dict[str, str]:
    """For each `DataPath` argument that a plug-in is given, a hash of the files in it."""
    hashes = {}
    declared = path_reader()(plugin.name) if isinstance(plugin, PlugIn) else None
    for name, location in (declared or {}).items():
        if location is Location.DATA and (value := plugin.arguments.get(name)):
            hashes[name] = digest(_contents(value))
    return hashes


def _contents(paths: Any) -> Any:
    """Hashes in place of each path. What names no file here, such as a URL, stands for itself."""
    if isinstance(paths, dict):
        return {key: _contents(path) for key, path in paths.items()}
    if isinstance(paths, list):
        return list(map(_contents, paths))
    return [files_digest([file]) for file in visible_files(Path(str(paths)))] or paths


def plugin_files(settings: PlugIn) -> dict[str, Path]:
    """Dotted name → file, of a plug-in's module and all that it may import of the user's own.

    That includes a package which is installed for editing, and modules that are imported by name.
    """
    name, files = settings.name.partition(":")[0], imported_files(settings)
    places = getattr(sys.modules[name.partition(".")[0]], "__path__", ())
    roots = _user_folders([*sys.path, *(str(Path(place).parent) for place in places)])
    own = source_files(name, roots)
    # An object that a library made for the user's module, such as a `partial`, is of that library.
    is_python = {module for module in files if module.partition(".")[0] in sys.stdlib_module_names}
    return own | {k: file for k, file in files.items() if not (own and k in is_python)}


def imported_files(settings: PlugIn) -> dict[str, Path]:
    """Those of `plugin_files` that `import` statements find on the import path."""
    module = inspect.getmodule(load_implementation(settings))
    files = source_files(settings.name.partition(":")[0], _user_folders(sys.path), by_name=False)
    if module and (file := getattr(module, "__file__", None)):
        files[module.__name__] = Path(file)
    return files


def _user_folders(folders: Iterable[str]) -> list[str]:
    installed = (*site.getsitepackages(), site.getusersitepackages(), sys.base_prefix + "/lib")
    return [folder for folder in folders if not folder.startswith(installed)]


def check_arguments(settings: Component, *positional: object, **supplied: object) -> None:
    """Refuse settings that the implementation's signature does not take."""
    refusal = f"{settings.name} cannot be called with its settings"
    try:
        signature = inspect.signature(load_implementation(settings))
        taken = signature.bind_partial(*positional, **supplied).arguments
        parameters = signature.parameters.values()
        known = [p.name for p in parameters if p.name not in taken and p.kind != p.VAR_POSITIONAL]
        takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)
        # Before `bind`, which reports a misspelt argument without a default as a missing one.
        for name in () if takes_any else settings.arguments:
            if name not in signature.parameters:
                none = f"unknown argument '{name}'; it takes none"
                problem = did_you_mean("argument", name, known) if known else none
                raise BadInput(f"{refusal}: {problem}")
        signature.bind(*positional, **supplied, **settings.arguments)
    except TypeError as error:
        raise BadInput(f"{refusal}: {error}") from None


def check_path_declarations(cell: Cell) -> None:
    """Refuse a path annotation that was missed when the plug-in's source was read."""
    for plugin in cell.settings.plugins:
        undeclared = plugin.arguments.keys() - cell.plugin_paths.get(plugin.name, {})
        code = load_implementation(plugin)
        parameters = inspect.signature(code).parameters if undeclared and callable(code) else {}
        for name, parameter in parameters.items():
            annotation = parameter.annotation
            is_path = PATH_TYPE.search(str(annotation)) or any(find_locations(annotation))
            if is_path and name in undeclared:
                raise BadInput(
                    f"{plugin.name} takes a path as `{name}`, which cannot be told without running "
                    "its code; write `DataPath` or `ModelLocation` itself, with no alias, in the "
                    "signature of the function or of the class's own `__init__`"
                )
