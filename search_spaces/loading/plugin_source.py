"""Reading which arguments a plug-in declares to be paths, from its source.

Nothing is imported: a plug-in may import torch, and one that is sent to a cluster may need
packages that only the cluster has.
"""

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from search_spaces.paths import Location
from search_spaces.schema.find_paths import PathArguments

_TYPES = {"DataPath": Location.DATA, "ModelLocation": Location.MODEL}
PATH_TYPE = re.compile(rf"\b({'|'.join(_TYPES)})\b")
# `Literal[…]` or `LiteralString`, with neither `str` nor `Path` as an alternative.
_TEXT_TYPE = re.compile(r"(?!.*\b(str|Path)\b).*\bLiteral")


def path_reader(folders: Sequence[str] = (), stored: PathArguments | None = None) -> PathArguments:
    """Looks for a plug-in where Python would, then in `folders` and the working directory.

    Where its source declares nothing or is not found, what a run folder has `stored` holds.
    """
    search_path = [*sys.path, *folders, str(Path.cwd())]

    @cache
    def path_arguments(import_path: str) -> dict[str, Location | None]:
        module, _, name = import_path.partition(":")
        declared = dict(_declarations(module, name, search_path, set()))
        return {**((stored and stored(import_path)) or {}), **declared}

    return path_arguments


def _declarations(
    module: str, name: str, search_path: list[str], seen: set[tuple[str, str]]
) -> Iterator[tuple[str, Location | None]]:
    """Follows `name` through `from … import` statements, and a class into its base classes."""
    if (module, name) in seen:
        return
    seen.add((module, name))
    try:
        spec = _find_module(module, search_path)
        body = ast.parse(Path(spec.origin).read_bytes()).body if spec and spec.origin else []
        package = module if spec and spec.submodule_search_locations else module.rpartition(".")[0]
        imported = [
            (resolve_name("." * node.level + (node.module or ""), package), alias.name)
            for node in body
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
            if name == (alias.asname or alias.name)
        ]
    except (ImportError, OSError, SyntaxError, ValueError):
        return  # Importing the plug-in will say what is wrong with it.
    for origin in imported:
        yield from _declarations(*origin, search_path, seen)
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            for base in getattr(node, "bases", ()):
                yield from _declarations(module, ast.unparse(base), search_path, seen)
            for argument, annotation in _annotations(node):
                if match := PATH_TYPE.search(ast.unparse(annotation)):
                    yield argument, _TYPES[match[0]]
                elif _TEXT_TYPE.match(ast.unparse(annotation)):
                    yield argument, None


def _annotations(node: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    """Of a function's parameters; for a class, of its `__init__` and its dataclass fields."""
    if isinstance(node, ast.FunctionDef):
        parameters = (*node.args.args, *node.args.kwonlyargs)
        yield from ((p.arg, p.annotation) for p in parameters if p.annotation)
    elif isinstance(node, ast.AnnAssign):
        yield ast.unparse(node.target), node.annotation
    elif isinstance(node, ast.ClassDef):
        for member in node.body:
            if getattr(member, "name", "__init__") == "__init__":
                yield from _annotations(member)


def _find_module(module: str, search_path: list[str]) -> ModuleSpec | None:
    """`find_spec` would import the packages above a dotted name, so it gets only the first part."""
    top, *parts = module.split(".")
    spec = PathFinder.find_spec(top, search_path) or find_spec(top)
    for part in parts:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return spec
