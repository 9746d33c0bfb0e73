"""The user's own Python files behind a plug-in, found by reading its imports. Nothing is run."""

import ast
import sys
from collections.abc import Iterator, Sequence
from importlib.util import resolve_name
from pathlib import Path

from search_spaces.errors import BadInput

_NOT_USER_CODE = {"search_spaces", "trainables", "sweep_service", *sys.stdlib_module_names}


def source_files(module: str, folders: Sequence[str]) -> dict[str, Path]:
    """Dotted name → file, of `module` and what it imports from `folders`, however indirectly."""
    sources: dict[str, Path] = {}
    pending, seen = [module], set(_NOT_USER_CODE)
    while pending:
        name = pending.pop()
        if name in seen or name.partition(".")[0] in _NOT_USER_CODE:
            continue
        seen.add(name)
        pending += filter(None, [name.rpartition(".")[0]])
        stem = name.replace(".", "/")
        files = (Path(f, stem + ending) for f in folders for ending in ("/__init__.py", ".py"))
        if file := next((file for file in files if file.is_file()), None):
            sources[name] = file
            pending += _imports(file, name if file.stem == "__init__" else name.rpartition(".")[0])
    return sources


def visible_files(source: Path) -> Iterator[Path]:
    """A file itself, or those in a folder. Hidden ones are left out: they may hold API keys."""
    if source.is_file():
        yield source
    for child in sorted(source.iterdir()) if source.is_dir() else ():
        if not child.name.startswith((".", "__pycache__")):
            yield from visible_files(child)


def _imports(file: Path, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise BadInput(f"{file} is not valid Python: {error}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= bool(package) + package.count("."):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{parent}.{alias.name}" for alias in node.names)
