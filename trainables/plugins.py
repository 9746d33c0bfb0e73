"""Finding the code that a sweep file names."""

import inspect
import pkgutil
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.settings import Component, PlugIn
from trainables.interfaces import Benchmark
from trainables.store.hashing import files_digest


def implementation(settings: Component) -> Any:
    try:
        return pkgutil.resolve_name(settings.import_path)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise BadInput(
            f"cannot import {settings.import_path}: {error}. "
            "Install its package, or add its folder to PYTHONPATH"
        ) from error


def code_hashes(*components: Component) -> dict[str, str]:
    """For each plug-in, a hash of the module that defines it, so that an edit is noticed."""
    hashes = {}
    for settings in components:
        if isinstance(settings, PlugIn):
            module = inspect.getmodule(implementation(settings))
            files = filter(None, [getattr(module, "__file__", None)])
            hashes[settings.name] = files_digest(map(Path, files))
    return hashes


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
