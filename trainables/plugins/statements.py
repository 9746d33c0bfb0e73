"""The top-level statements of a user's module: what each defines, and what it uses."""

import ast
import re
import symtable
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import resolve_name
from itertools import accumulate
from typing import NamedTuple

from trainables.plugins.side_effects import KNOWN_LIBRARIES, SideEffects
from trainables.plugins.syntax import dotted_name

_MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")
# With these, code can get at a name that it does not spell out.
_LOOKUPS = (
    *(f"builtins.{name}" for name in ("eval", "exec", "globals", "locals", "vars", "__import__")),
    *("builtins.__builtins__", "sys.modules", "sys._getframe", "gc.get_objects", "__main__"),
    *("importlib", "inspect", "pkgutil", "pydoc", "runpy", "pickle", "cloudpickle", "dill"),
    *("hydra", "joblib"),
)
_LOOKUP_ATTRIBUTES = {"__globals__", "__subclasses__", "f_globals", "f_locals"}


class Name(NamedTuple):
    """A module, and the attributes that are taken from it in turn. `*` stands for all of them."""

    module: str
    path: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join([self.module, *self.path])

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    def followed_by(self, attributes: Sequence[str]) -> "Name":
        return Name(self.module, (*(each for each in self.path if each != "*"), *attributes))


@dataclass(frozen=True, eq=False)
class Statement:
    """One top-level statement. An import of several names counts as one for each."""

    node: ast.stmt
    defines: frozenset[str] = frozenset()
    uses: frozenset[Name] = frozenset()
    imports: Name | None = None
    """For an import: what the name that it defines stands for."""
    loads: frozenset[str] = frozenset()
    """For an import: the modules that it may run."""
    always_matters: bool = False
    """Whether it may change what a plug-in computes, even if that uses none of its names."""
    may_use_anything: bool = False


class ModuleReader:
    """Splits the module `name`, which is in `package`, into `statements`."""

    def __init__(
        self,
        tree: ast.Module,
        name: str,
        package: str,
        own_packages: Collection[str],
        has_class_hooks: bool,
    ) -> None:
        self._name, self._package, self._own_packages = name, package, own_packages
        self._body = [part for node in tree.body for part in _as_imported(node)]
        self._origins: dict[str, set[Name]] = defaultdict(set)
        """What each global name may stand for."""
        for node in self._body:
            for bound, origin in self._imported(node):
                self._origins[bound].add(origin)
            for bound in () if _is_import(node) else _global_names(node)[0]:
                self._origins[bound].add(Name(name, (bound,)))
        self._effects = SideEffects(self._certain_origin, own_packages, has_class_hooks)

    def statements(self) -> list[Statement]:
        statements, computed = [], set[str]()
        for node in self._body:
            statement = self._import(node) if _is_import(node) else self._other(node, computed)
            if statement.always_matters:
                computed |= statement.defines
            statements.append(statement)
        return statements

    def _import(self, node: ast.stmt) -> Statement:
        [(bound, origin)] = self._imported(node)
        loaded = node.names[0].name if isinstance(node, ast.Import) else str(origin)
        is_special = bound == "*" or origin.module == "__future__"
        return Statement(
            node,
            frozenset([bound]),
            imports=origin,
            loads=frozenset(accumulate(loaded.split("."), "{}.{}".format)),
            always_matters=is_special or self._is_unknown(origin),
        )

    def _other(self, node: ast.stmt, computed: set[str]) -> Statement:
        defines, reads = _global_names(node)
        local = defaultdict(set)
        for bound, origin in self._imported(node):
            local[bound].add(origin)
        # Other statements may use what this one imports, in `try` or under `global`.
        uses = {origin for bound in local.keys() & {*defines, "*"} for origin in local[bound]}
        libraries = set()
        for first, *rest in (name.split(".") for name in _dotted_names(node)):
            uses |= {origin.followed_by(rest) for origin in local.get(first, ())}
            if first in reads:
                uses.add(Name(self._name, (first, *rest)))
                libraries |= {each.followed_by(rest) for each in self._possible_origins(first)}
        uses |= {Name(self._name, tuple(name.split("."))) for name in _quoted_annotations(node)}
        words = {getattr(each, "attr", None) or _text(each) for each in ast.walk(node)}
        is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
        return Statement(
            node,
            frozenset(defines),
            frozenset(uses),
            always_matters=self._effects.in_statement(node)
            # Reading a computed value may change it, as with an iterator.
            or bool(reads & computed and not is_definition)
            or bool(defines & {"__getattr__", "__path__"}),
            may_use_anything=bool(words & _LOOKUP_ATTRIBUTES) or any(map(is_lookup, libraries)),
        )

    def _imported(self, statement: ast.stmt) -> Iterator[tuple[str, Name]]:
        """The name that each import within it binds, and the full name that this stands for."""
        for node in ast.walk(statement):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    yield (alias.asname, Name(alias.name)) if alias.asname else (top, Name(top))
            elif isinstance(node, ast.ImportFrom):
                module = "." * node.level + (node.module or "")
                if node.level <= bool(self._package) + self._package.count("."):
                    module = resolve_name(module, self._package)
                yield from ((a.asname or a.name, Name(module, (a.name,))) for a in node.names)

    def _possible_origins(self, name: str) -> set[Name]:
        starred = {star.followed_by([name]) for star in self._origins.get("*", ())}
        return {Name("builtins", (name,)), *self._origins.get(name, ()), *starred}

    def _certain_origin(self, node: ast.expr) -> str | None:
        first, *rest = (dotted_name(node) or "").split(".")
        origins = self._origins.get(first) or {Name("builtins", (first,))}
        is_certain = first and len(origins) == 1 and "*" not in self._origins
        return str(min(origins).followed_by(rest)) if is_certain else None

    def _is_unknown(self, name: Name) -> bool:
        return name.package not in {*KNOWN_LIBRARIES, *self._own_packages}


def is_lookup(name: Name) -> bool:
    """Whether a library's name gives access to code by a name that is computed."""
    return any(
        f"{name}.".startswith(f"{each}.") or each.startswith(f"{name}.") for each in _LOOKUPS
    )


def _as_imported(node: ast.stmt) -> Iterator[ast.stmt]:
    """What runs of a statement when its module is imported, with one name to an import."""
    if isinstance(node, ast.If) and ast.unparse(node.test) in _MAIN_GUARDS:
        yield from (part for each in node.orelse for part in _as_imported(each))
    elif isinstance(node, ast.Import):
        yield from (ast.Import([alias]) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (ast.ImportFrom(node.module, [alias], node.level) for alias in node.names)
    else:
        yield node


def _is_import(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _global_names(node: ast.stmt) -> tuple[set[str], set[str]]:
    """The module's names that a statement may bind, and those that it may read."""
    top = symtable.symtable(ast.unparse(node), "<plug-in>", "exec")
    bound, read, tables = set(), set(), [top]
    for table in tables:
        tables += table.get_children()
        for symbol in table.get_symbols():
            name, is_global = symbol.get_name(), table is top or symbol.is_global()
            if is_global and (symbol.is_assigned() or symbol.is_imported()):
                bound.add(name)
            # A class's body reads the module's name until it has bound its own.
            if is_global or table.get_type() != "function":
                read.add(name)
    return bound, read


def _dotted_names(node: ast.AST) -> Iterator[str]:
    """The longest dotted names in it, other than the names that it only binds."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        yield node.target.id
    if name := dotted_name(node):
        yield name
    else:
        yield from (each for child in ast.iter_child_nodes(node) for each in _dotted_names(child))


def _quoted_annotations(statement: ast.stmt) -> Iterator[str]:
    """The names in annotations such as `"Config | None"`, which pydantic looks up."""
    for node in ast.walk(statement):
        for part in ast.walk(node.annotation) if isinstance(node, ast.AnnAssign) else ():
            yield from re.findall(r"\w[\w.]*", _text(part))


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
