"""Reads type annotations, also those that `from __future__` lets an older Python leave unread.

The guest uses this too.
"""

from __future__ import annotations

import ast
import sys
import typing
from types import SimpleNamespace
from typing import Any, Union

_ALIASES = {name.lower(): name for name in ("Dict", "FrozenSet", "List", "Set", "Tuple", "Type")}


def class_hints(model: type) -> dict[str, Any]:
    """Returns the type of each annotated attribute of a class and its bases."""
    try:
        return _hints(model, None)
    except TypeError:
        return {
            name: hint(annotation, vars(sys.modules[owner.__module__]))
            for owner in reversed(model.__mro__)
            for name, annotation in getattr(owner, "__annotations__", {}).items()
        }


def hint(annotation: object, names: dict[str, Any]) -> Any:
    """Returns the type that an annotation means among a module's names."""
    try:
        return _hints(SimpleNamespace(__annotations__={"it": annotation}), names)["it"]
    except TypeError:
        if not isinstance(annotation, str):
            raise
    return _from_parts(ast.parse(annotation, mode="eval").body, annotation, names)


def _hints(holder: object, names: dict[str, Any] | None) -> dict[str, Any]:
    extras = {"include_extras": True} if sys.version_info >= (3, 9) else {}
    return typing.get_type_hints(holder, names, None, **extras)


def _from_parts(node: ast.AST, text: str, names: dict[str, Any]) -> Any:
    """Spells `a | b` and `list[a]` as Python 3.8 and 3.9 can take them."""

    def part(inner: ast.AST) -> Any:
        source = ast.get_source_segment(text, inner)
        return ... if source == "..." else hint(source, names)

    if isinstance(node, ast.BinOp):
        return Union[part(node.left), part(node.right)]
    if isinstance(node, ast.Subscript):
        name = str(ast.get_source_segment(text, node.value)).rpartition(".")[2]
        inside: Any = node.slice
        inside = inside if sys.version_info >= (3, 9) else inside.value
        if generic := getattr(typing, _ALIASES.get(name, name), None):
            is_several = isinstance(inside, ast.Tuple)
            return generic[tuple(map(part, inside.elts)) if is_several else part(inside)]
    raise TypeError(f"Python can't read the annotation {text}")
