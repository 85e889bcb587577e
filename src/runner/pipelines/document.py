"""Reads a pipeline's file as YAML, within limits, and leaves each value as it was written."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from runner.errors import Refused
from runner.pipelines.values import YAML_NULL, Written, unquoted
from runner.plugins.fields import REQUIRED

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
"""With every YAML alias written out."""
MAX_DEPTH = 32

_UNQUOTED = "!unquoted"
_TEXT, *_TYPED = (f"tag:yaml.org,2002:{each}" for each in ("str", "int", "float", "bool", "null"))


class _Loader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0] and value != "<<":
            return _UNQUOTED
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]


def read_document(file: Path) -> tuple[Any, set[str]]:
    """Returns the content, and those of its top keys whose value an alias repeats.

    A key without a value has `???`.
    """
    try:
        if file.stat().st_size > MAX_BYTES:
            raise Refused(f"it is over {MAX_BYTES >> 20} MB; is it a pipeline?")
        root = yaml.compose(file.read_text(encoding="utf-8-sig"), _Loader)
        repeated: set[int] = set()
        _check_size(root, 0, {}, repeated)
        pairs = root.value if isinstance(root, yaml.MappingNode) else ()
        aliased = {key.value for key, value in pairs if id(value) in repeated}
        return root and _value_of(root), aliased
    except UnicodeError:
        raise Refused("it is not UTF-8; save it as that") from None
    except OSError as error:
        raise Refused(f"can't read it: {error.strerror}") from None
    except RecursionError:
        raise Refused(f"it is nested over {MAX_DEPTH} deep") from None
    except yaml.YAMLError as error:
        raise Refused(_problem_of(error)) from None


def _problem_of(error: yaml.YAMLError) -> str:
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
    if not mark:
        return problem
    if "\\t" in problem:
        problem = "it has a tab; use spaces"
    elif (odd := re.search(r"[:-]\xa0|\n *\xa0", mark.buffer)) and odd.start() <= mark.pointer:
        line = mark.buffer.count("\n", 0, odd.end()) + 1
        return f"line {line}: it has a no-break space; type a plain one"
    elif "another document" in problem:
        problem = "a second document starts here; remove the ---"
    elif "{" in mark.buffer.split("\n")[mark.line]:
        problem += "; put a value with { in quotes"
    return f"line {mark.line + 1}: {problem}"


def _value_of(node: yaml.Node) -> Any:
    if isinstance(node, yaml.SequenceNode):
        return [_value_of(each) for each in node.value]
    if isinstance(node, yaml.MappingNode):
        if node.flow_style and len(node.value) == 1 and _is_placeholder(*node.value[0]):
            return f"{{{node.value[0][0].value}}}"
        _Loader("").flatten_mapping(node)
        return {key.value: _value_of(value) for key, value in node.value}
    if node.tag in (_UNQUOTED, *_TYPED):
        if node.value == YAML_NULL:
            return Written(YAML_NULL)
        return unquoted(node.value) if node.value else REQUIRED
    if node.tag != _TEXT and node.value != "<<":
        raise Refused(f"line {node.start_mark.line + 1}: put a value that starts with ! in quotes")
    return node.value


def _is_placeholder(key: yaml.Node, value: yaml.Node) -> bool:
    """Says whether the one entry of a mapping is what YAML makes of `{files}`."""
    has_colon = ":" in key.end_mark.buffer[key.end_mark.pointer : value.end_mark.pointer]  # type: ignore[index]
    return value.tag == _UNQUOTED and not value.value and not has_colon


def _check_size(node: yaml.Node | None, depth: int, sizes: dict[int, int], again: set[int]) -> int:
    """Returns how many values a node stands for, and refuses too many or a repeated key."""
    if depth > MAX_DEPTH:
        raise Refused(f"it is nested over {MAX_DEPTH} deep, or an alias contains itself")
    if id(node) in sizes:
        again.add(id(node))
    else:
        inside = (_check_size(each, depth + 1, sizes, again) for each in _children(node))
        sizes[id(node)] = 1 + sum(inside)
    if sizes[id(node)] > MAX_VALUES:
        raise Refused(f"with its aliases written out it has over {MAX_VALUES:,} values")
    return sizes[id(node)]


def _children(node: yaml.Node | None) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.SequenceNode):
        yield from node.value
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise Refused(f"line {line}: put a value that starts with {{ in quotes")
            if key.value in seen:
                raise Refused(f"line {line}: {key.value} is there twice; rename one")
            seen.add(key.value)
            yield value
