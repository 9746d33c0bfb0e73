"""Finding the code that a sweep file names."""

import inspect
import pkgutil
import site
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.settings import Component, PlugIn
from trainables.interfaces import Benchmark
from trainables.plugin_sources import source_files
from trainables.store.hashing import digest, files_digest


def implementation(settings: Component) -> Any:
    try:
        return pkgutil.resolve_name(settings.import_path)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise BadInput(
            f"cannot import {settings.import_path}: {error}. "
            "Install its package, or add its folder to PYTHONPATH"
        ) from error


def code_hashes(*components: Component) -> dict[str, str]:
    """For each plug-in, a hash of its module and of what that imports from the user's folders."""
    return {
        settings.name: digest({k: files_digest([v]) for k, v in _hashed_files(settings).items()})
        for settings in components
        if isinstance(settings, PlugIn)
    }


def plugin_files(settings: PlugIn) -> dict[str, Path]:
    """Dotted name → file, also of what a plug-in imports from a package installed for editing."""
    name, files = settings.name.partition(":")[0], _hashed_files(settings)
    places = getattr(sys.modules[name.partition(".")[0]], "__path__", ())
    roots = _users_own(str(Path(place).parent) for place in places)
    return source_files(name, roots) | files


def _hashed_files(settings: PlugIn) -> dict[str, Path]:
    files = source_files(settings.name.partition(":")[0], _users_own(sys.path))
    module = inspect.getmodule(implementation(settings))
    if module and (file := getattr(module, "__file__", None)):
        files[module.__name__] = Path(file)
    return files


def _users_own(folders: Iterable[str]) -> list[str]:
    installed = (*site.getsitepackages(), site.getusersitepackages(), sys.base_prefix + "/lib")
    return [folder for folder in folders if not folder.startswith(installed)]


def check_arguments(settings: Component, *positional: object, **supplied: object) -> None:
    """Refuse settings that the implementation's signature does not take."""
    try:
        signature = inspect.signature(implementation(settings))
        signature.bind(*positional, **supplied, **settings.arguments)
    except TypeError as error:
        raise BadInput(f"{settings.name} cannot be called with its settings: {error}") from None


def open_benchmark(settings: Component) -> Benchmark:
    kind = implementation(settings)
    if not (isinstance(kind, type) and issubclass(kind, Benchmark)) or inspect.isabstract(kind):
        raise BadInput(f"{settings.name} must subclass Benchmark and define its abstract methods")
    check_arguments(settings)
    return kind(**settings.arguments)
