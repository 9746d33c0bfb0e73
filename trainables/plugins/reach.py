"""A hash of the code that a plug-in can reach, among the user's own modules. Nothing is run.

It covers the plug-in's definition, whatever that names, however indirectly, and every statement
that has a side effect when the modules are imported. So an edit to one loss leaves the hashes of
the others in its file alone. Where the source does not show what is used, it covers everything.
"""

import ast
import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from trainables.plugins.side_effects import KNOWN_LIBRARIES
from trainables.plugins.statements import ModuleReader, Name, Statement, is_lookup
from trainables.plugins.syntax import drop_docstrings, drop_path_declarations, parse, plain_tree
from trainables.store.hashing import digest

_READS_DOCSTRINGS = re.compile(rb"__doc__|getdoc|getsource")
_READS_ANNOTATIONS = re.compile(rb"__annotations__|get_type_hints|get_annotations|\binspect\b")
_CLASS_HOOKS = re.compile(rb"__init_subclass__|__set_name__|__class_getitem__|metaclass")

Sources = tuple[tuple[str, Path, bytes], ...]


def reach_hash(import_path: str, files: Mapping[str, Path], defined_in: str) -> str:
    """For a plug-in such as `my_lab:loss`, given its modules' files by their dotted names.

    `defined_in` is the module that the imported object says that it comes from.
    """
    sources = tuple((name, file, file.read_bytes()) for name, file in sorted(files.items()))
    return _reach_hash(import_path, sources, defined_in)


@lru_cache(maxsize=64)  # A sweep's cells ask for the same few.
def _reach_hash(import_path: str, sources: Sources, defined_in: str) -> str:
    modules = dict(_read_modules(sources))
    reached = _Reach(modules, import_path, defined_in).statements
    code = {name: _code([s for s in module if s in reached]) for name, module in modules.items()}
    compiled = {k: hashlib.sha256(v).hexdigest() for k, _, v in sources if k not in modules}
    return digest(import_path, {name: part for name, part in code.items() if any(part)}, compiled)


def _read_modules(sources: Sources) -> Iterator[tuple[str, list[Statement]]]:
    text = b"\n".join(source for _, _, source in sources)
    own_packages = {name.partition(".")[0] for name, _, _ in sources}
    reads_docstrings = _READS_DOCSTRINGS.search(text)
    reads_annotations = _READS_ANNOTATIONS.search(text)
    has_class_hooks = bool(_CLASS_HOOKS.search(text))
    for name, file, source in (each for each in sources if each[1].suffix == ".py"):
        tree = parse(source, file)
        if not reads_docstrings:
            drop_docstrings(tree)
        if not reads_annotations:
            drop_path_declarations(tree)
        package = name if file.stem == "__init__" else name.rpartition(".")[0]
        reader = ModuleReader(tree, name, package, own_packages, has_class_hooks)
        try:
            yield name, reader.statements()
        except SyntaxError:  # One that only compiling finds. Importing the module reports it.
            whole = ast.If(ast.Constant(True), tree.body, [])
            yield name, [Statement(whole, always_matters=True, may_use_anything=True)]


def _code(statements: list[Statement]) -> tuple[list[Any], list[Any]]:
    """The statements in their order, and apart from them the imports that a formatter may sort."""
    counts = Counter(name for statement in statements for name in statement.defines)
    in_order, imports = [], []
    for each in statements:
        is_library = each.imports and each.imports.package in KNOWN_LIBRARIES
        if is_library and "*" not in counts and counts[min(each.defines)] == 1:
            imports.append([str(each.imports), min(each.defines)])
        else:
            in_order.append(plain_tree(each.node))
    return in_order, sorted(imports)


class _Reach:
    """Follows names from a plug-in, and collects the `statements` that they lead to."""

    def __init__(
        self, modules: Mapping[str, list[Statement]], import_path: str, defined_in: str
    ) -> None:
        self._modules, self.statements = modules, set[Statement]()
        self._packages = {name.partition(".")[0] for name in modules}
        module, _, attribute = import_path.partition(":")
        self._names, self._seen = [Name(module, (attribute,))], set[Name]()
        self._follow_names()
        if all(each.imports for each in self.statements):  # It is a library's, or made at run time.
            self._add_everything()
        if defined_in in modules and self.statements.isdisjoint(modules[defined_in]):
            self._names.append(Name(defined_in))
        for statement in _with_side_effects(modules):
            self._add(statement)
        self._follow_names()

    def _follow_names(self) -> None:
        while self._names:
            if (name := self._names.pop()) in self._seen:
                continue
            self._seen.add(name)
            if name.package in self._packages:
                self._follow(name)
            elif is_lookup(name):
                self._add_everything()

    def _follow(self, name: Name) -> None:
        first, *rest = name.path or ["*"]  # A module that is used as a value gives all its names.
        everything = first in ("*", "__dict__", "__getattribute__")
        for statement in self._modules.get(name.module, ()):
            if (origin := statement.imports) and "*" in statement.defines:
                self._names += map(origin.followed_by, (name.path, ["__all__"]))
            elif everything or first in statement.defines:
                self._add(statement)
                self._names += [origin.followed_by(() if everything else rest)] if origin else []
        if everything:
            self._names += (Name(m) for m in self._modules if m.startswith(f"{name.module}."))
        else:
            self._names.append(Name(f"{name.module}.{first}", tuple(rest)))

    def _add(self, statement: Statement) -> None:
        if statement not in self.statements:
            self.statements.add(statement)
            self._names += statement.uses
            if statement.may_use_anything:
                self._add_everything()

    def _add_everything(self) -> None:
        self.statements.update(s for module in self._modules.values() for s in module)


def _with_side_effects(modules: Mapping[str, list[Statement]]) -> set[Statement]:
    """Those that always matter, and the imports that decide whether and when they run."""
    found: set[Statement] = set()
    while True:
        active = {name for name, module in modules.items() if any(map(found.__contains__, module))}
        more = {
            statement
            for name, module in modules.items()
            for statement in module
            if statement.always_matters or (statement.loads - {name}) & active
        }
        if more == found:
            return found
        found = more
