"""The user's own Python files behind a plug-in, found by reading its imports. Nothing is run."""

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from importlib.util import resolve_name
from pathlib import Path

from trainables.plugins.syntax import parse

_NOT_USER_CODE = {"search_spaces", "trainables", "sweep_service", *sys.stdlib_module_names}
_IMPORTS_BY_NAME = re.compile(rb"import_module|__import__|resolve_name")


def source_files(module: str, folders: Sequence[str], by_name: bool = True) -> dict[str, Path]:
    """Dotted name → file, of `module` and what it imports from `folders`, however indirectly.

    `by_name` adds the modules that `importlib` or `__all__` may be importing.
    """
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
            package = name if file.stem == "__init__" else name.rpartition(".")[0]
            pending += _imports(file, package)
            pending += _imports_by_name(file, package) if by_name else ()
    return sources


def visible_files(source: Path) -> Iterator[Path]:
    """A file itself, or those in a folder. Hidden ones are left out: they may hold API keys."""
    if source.is_file():
        yield source
    for child in sorted(source.iterdir()) if source.is_dir() else ():
        if not child.name.startswith((".", "__pycache__")):
            yield from visible_files(child)


def _imports(file: Path, package: str) -> Iterator[str]:
    for node in ast.walk(parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= bool(package) + package.count("."):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{parent}.{alias.name}" for alias in node.names)


def _imports_by_name(file: Path, package: str) -> Iterator[str]:
    """Every module that one of its strings could name, and the rest of its package."""
    source = file.read_bytes()
    is_dynamic = _IMPORTS_BY_NAME.search(source)
    for node in ast.walk(parse(source, file)) if is_dynamic or b"__all__" in source else ():
        text = node.value if isinstance(node, ast.Constant) else None
        if isinstance(text, str) and (name := re.match(r"\w{1,99}(?:\.\w{1,99}){0,9}", text)):
            yield from [name[0]] if is_dynamic else ()
            yield from [f"{package}.{name[0]}"] if package else ()
    for other in sorted(file.parent.rglob("*.py")) if is_dynamic and package else ():
        parts = other.relative_to(file.parent).with_suffix("").parts
        if all(map(str.isidentifier, parts)):
            yield ".".join([package, *parts]).removesuffix(".__init__")
