"""A module's syntax tree, without what cannot change a result."""

import ast
import re
from typing import Any

from search_spaces.errors import BadInput

_PATH_OR_TEXT = re.compile(r"\b(?:DataPath|ModelLocation|Path|str)\b")
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_FORMATTING = ("kind", "type_comment", "type_ignores")


def parse(source: bytes, file: object) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise BadInput(f"{file} is not valid Python: {error}") from None


def drop_docstrings(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]


def drop_path_declarations(tree: ast.Module) -> None:
    """Make `data`, `data: str` and `data: DataPath` alike, so that a path can be declared later."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and not node.decorator_list:
            for argument in ast.walk(node.args):
                if isinstance(argument, ast.arg) and _names_a_path(argument.annotation):
                    argument.annotation = None
        elif isinstance(node, ast.AnnAssign) and _names_a_path(node.annotation):
            text = _PATH_OR_TEXT.sub("str", ast.unparse(node.annotation))
            node.annotation = ast.parse(text, mode="eval").body


def _names_a_path(annotation: ast.expr | None) -> bool:
    if annotation is None or any(isinstance(node, ast.Call) for node in ast.walk(annotation)):
        return False
    return bool(_PATH_OR_TEXT.search(ast.unparse(annotation)))


def plain_tree(node: Any) -> Any:
    """A tree as lists and text. Unlike `ast.dump`, it lacks the empty fields of later Pythons."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = ((name, value) for name, value in ast.iter_fields(node) if value not in (None, []))
        return [type(node).__name__, {k: plain_tree(v) for k, v in fields if k not in _FORMATTING}]
    return list(map(plain_tree, node)) if isinstance(node, list) else node


def dotted_name(node: ast.AST) -> str | None:
    """`a.b.c` as text; None for any other kind of expression."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted_name(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None
