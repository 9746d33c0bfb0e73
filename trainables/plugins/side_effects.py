"""Whether a statement at the top of a module does anything but define its names.

A mere definition matters only to the code that uses it. Any other statement, such as one that
fills a table, patches a library or sets a seed, may matter to every plug-in in the process. Only
what is listed here counts as a mere definition.
"""

import ast
import sys
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase

# Importing one of these, or subclassing its classes, changes no result.
KNOWN_LIBRARIES = frozenset(
    {"search_spaces", "trainables", "sweep_service", "torch", "transformers", "numpy", "scipy"}
    | {"pydantic", "builtins", *sys.stdlib_module_names}
)
_BUILT_INS = "abs bool classmethod dict float frozenset int len list max min property range round"
_HARMLESS_CALLS = (
    *(f"builtins.{name}" for name in f"{_BUILT_INS} set staticmethod str sum tuple".split()),
    *(f"functools.{name}" for name in ("cache", "cached_property", "lru_cache", "partial")),
    *(f"torch.{name}" for name in ("enable_grad", "inference_mode", "no_grad", "tensor")),
    *("abc.abstractmethod", "contextlib.contextmanager", "dataclasses.dataclass"),
    *("dataclasses.field", "logging.getLogger", "math.*", "pathlib.Path", "re.compile", "typing.*"),
    *("trainables.store.records.View", "trainables.interfaces.Objective"),
    "search_spaces.schema.tasks.figures.*",
)


class SideEffects:
    """Judges the statements of one module.

    `origin` gives the full name that an expression stands for, such as `torch.no_grad`, or None if
    that is not certain. `own_packages` are the top-level names of the user's modules.
    `has_class_hooks` says whether their code can run when a class is defined.
    """

    def __init__(
        self,
        origin: Callable[[ast.expr], str | None],
        own_packages: Collection[str],
        has_class_hooks: bool,
    ) -> None:
        self._origin, self._has_class_hooks = origin, has_class_hooks
        self._plain_packages = {*KNOWN_LIBRARIES, *own_packages}

    def in_statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return self._in_decorators(node.decorator_list) or self._in(node.args, node.returns)
            case ast.ClassDef():
                has_hooks = node.keywords or not all(map(self._is_plain_base, node.bases))
                has_hooks = (
                    has_hooks or self._has_class_hooks or self._in_decorators(node.decorator_list)
                )
                return bool(has_hooks) or any(map(self.in_statement, node.body))
            case ast.Assign() | ast.AnnAssign():
                return isinstance(node.value, ast.GeneratorExp) or self._in(node)
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        return not (is_text or isinstance(node, ast.Pass))

    def _in(self, *nodes: ast.AST | None) -> bool:
        return any(self._in_expression(node) for node in nodes if node)

    def _in_expression(self, node: ast.AST) -> bool:
        match node:
            case ast.Lambda():
                return self._in(node.args)
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()) | ast.NamedExpr():
                return True
            case ast.Call() if not self._is_harmless(node.func):
                return True
            case ast.keyword(arg="key"):  # `max` and `min` call it.
                return True
        return self._in(*ast.iter_child_nodes(node))

    def _in_decorators(self, decorators: list[ast.expr]) -> bool:
        return any(
            self._in(each) if isinstance(each, ast.Call) else not self._is_harmless(each)
            for each in decorators
        )

    def _is_harmless(self, function: ast.expr) -> bool:
        return any(fnmatchcase(self._origin(function) or "", name) for name in _HARMLESS_CALLS)

    def _is_plain_base(self, base: ast.expr) -> bool:
        origin = self._origin(base.value if isinstance(base, ast.Subscript) else base) or ""
        is_known = origin.partition(".")[0] in self._plain_packages
        return is_known and not self._in(base)
