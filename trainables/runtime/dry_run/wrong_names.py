"""Errors that no other model, row or device would have avoided."""

import ast
import linecache
import re
import traceback
from collections.abc import Collection
from difflib import get_close_matches

from trainables.plugins.tracebacks import is_users

_WRONG_CALL = re.compile(
    r"\(\) (got an unexpected keyword argument|got multiple values|missing \d+ required|takes )"
    r"|^'(Tensor|method)' object is not (callable|subscriptable)|operand.*'method'"
)
# What only a GPU or DeepSpeed's engine has.
_HARDWARE = re.compile(r"cuda|nccl| ds_|^trainables\.engines\S* _", re.IGNORECASE)


def is_wrong_name(error: BaseException, packages: Collection[str]) -> bool:
    """Whether the user's own line has a name that does not exist, or calls one in a wrong way.

    A name that their files assign anywhere does not count: that line may have been passed over for
    lack of a GPU, a package or a trained model.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    while frames and frames[-1].f_code.co_name == "__getattr__":  # As of a module or a config.
        frames.pop()
    if not frames or not is_users(frames[-1], packages):
        return False
    if isinstance(error, TypeError):
        return bool(_WRONG_CALL.search(str(error)))
    if not isinstance(error, NameError | AttributeError) or not (name := error.name):
        return False
    files = {frame.f_code.co_filename for frame in frames if is_users(frame, packages)}
    nodes = [node for file in files for node in _nodes(file)]
    if isinstance(error, NameError):
        return not _may_be_global(name, nodes)
    if any(_assigns_attribute(node, name) for node in nodes):
        return False
    if _HARDWARE.search(f"{type(error.obj).__module__} {name}"):
        return False
    # Where a match, a sum or a list came out empty, None or 0 may stand in for something else.
    is_plain = type(error.obj).__module__ == "builtins"
    return not is_plain or bool(get_close_matches(name, dir(error.obj), cutoff=0.8))


def suggestion(error: BaseException) -> str:
    """The nearest name that does exist, as Python offers it only in a printed traceback."""
    if not isinstance(error, NameError | AttributeError):
        return ""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    in_scope = [*frame.f_locals, *frame.f_globals, *frame.f_builtins]
    known = dir(error.obj) if isinstance(error, AttributeError) else in_scope
    nearest = get_close_matches(str(error.name), known, n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


def _nodes(file: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:  # A notebook's cell, with its magics.
        return []


def _may_be_global(name: str, nodes: list[ast.AST]) -> bool:
    """Whether a statement under a module's `if` or `try`, or a function's `global`, may bind it."""
    statements = (s for node in nodes if isinstance(node, ast.Module) for s in node.body)
    outside = (s for s in statements if not isinstance(s, ast.FunctionDef | ast.ClassDef))
    bound = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    for node in (inner for statement in outside for inner in ast.walk(statement)):
        if isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            bound.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.add(node.id)
    return name in bound or "*" in bound


def _assigns_attribute(node: ast.AST, name: str) -> bool:
    if isinstance(node, ast.Constant):  # As `setattr` and `register_buffer` take it.
        return node.value == name
    return isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Store)
