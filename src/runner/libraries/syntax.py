"""Reads from a module's source, without running it, which modules and files it may use."""

import ast
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import msgspec
import xxhash

_IMPORTERS = {"import_module", "__import__", "resolve_name", "run_module"}
_LOADERS = {
    *("SourceFileLoader", "exec", "run_path", "spec_from_file_location"),
    *("instantiate", "get_class", "get_method", "get_object"),  # Hydra's
}
_WRITERS = {
    *("FileHandler", "basicConfig", "imwrite", "save", "savefig", "savetxt", "savez"),
    *("to_csv", "to_excel", "to_json", "to_parquet", "to_pickle"),
    *("touch", "write_bytes", "write_text"),
}
_WRITE_MODE = re.compile("[wax][bt]?")
_LOCATORS = {"__file__", "__path__", "__spec__"}
_RESOURCE_MODULES = {"importlib.resources", "importlib_resources", "pkg_resources", "pkgutil"}
_TELLING = {ast.Attribute, ast.Call, ast.Import, ast.ImportFrom, ast.JoinedStr}
_PATH = re.compile(r"(?=.*\w)[^\0\n]{1,200}(?<![. ])")


@dataclass
class Mentions:
    modules: set[str] = field(default_factory=set)
    """What it imports anywhere. `from a import b` gives "a.b", which may be no module."""
    packages: set[str] = field(default_factory=set)
    """The packages from which it imports by a computed name; "" if that could be any."""
    texts: set[str] = field(default_factory=set)
    """Its strings that could be a path to read, with `*` for each computed part."""
    locates_itself: bool = False
    """Whether it asks where it lies, as code does that reads files beside it."""


@lru_cache(maxsize=1024)
def mentions_in(source: bytes, module: str, package: str) -> Mentions:
    """Returns what the source mentions. Parsing is slow, so the user's cache keeps the answer."""
    import platformdirs  # `runner tasks` imports this module, and never comes here

    digest = xxhash.xxh3_128_hexdigest(Path(__file__).read_bytes() + package.encode() + source)
    file = platformdirs.user_cache_path("runner") / "modules" / f"{module}.json"
    with suppress(OSError, msgspec.DecodeError):
        cached_digest, found = msgspec.json.decode(file.read_bytes(), type=tuple[str, Mentions])
        if cached_digest == digest:
            return found
    found = _parse(source, module, package)
    with suppress(OSError, UnicodeError):
        file.parent.mkdir(parents=True, exist_ok=True)
        (draft := file.with_suffix(f".{os.urandom(4).hex()}")).write_bytes(
            msgspec.json.encode((digest, found))
        )
        draft.replace(file)
    return found


def _parse(source: bytes, module: str, package: str) -> Mentions:
    """Reads the syntax tree. A source that doesn't parse can't run, and mentions nothing."""
    found = Mentions()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return found
    written: set[ast.AST] = set()
    for node in _nodes(tree):
        if isinstance(node, (ast.Name, ast.Attribute)):
            found.locates_itself |= _last_name(node) in _LOCATORS
        elif isinstance(node, (ast.Constant, ast.JoinedStr)):
            if node not in written and _PATH.fullmatch(text := _pattern(node, module, package)):
                found.texts.add(text)
        elif isinstance(node, (ast.Import, ast.ImportFrom, ast.Call)):
            written.update(_written_by(node) if isinstance(node, ast.Call) else ())
            for name in _imported_by(node, module, package):
                fixed, computed, _ = name.partition("*")
                if computed:
                    found.packages.add(fixed.rpartition(".")[0])
                else:
                    found.modules.add(name)
    found.locates_itself |= any(
        name.startswith(each) for name in found.modules for each in _RESOURCE_MODULES
    )
    return found


def _nodes(tree: ast.AST) -> Iterator[ast.AST]:
    """Yields the nodes that can mention something, parents first. `ast.walk` is 3× slower."""
    waiting: list[Any] = [tree]
    while waiting:
        kind = type(node := waiting.pop())
        if kind is list:
            waiting += node
        elif kind is ast.Name or kind is ast.Constant:
            yield node
        elif fields := getattr(kind, "_fields", None):
            if kind in _TELLING:
                yield node
            waiting += [getattr(node, name) for name in fields]


def _imported_by(
    node: ast.Import | ast.ImportFrom | ast.Call, module: str, package: str
) -> list[str]:
    """Returns absolute names, with `*` for a computed part."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        origin = _absolute("." * node.level + (node.module or ""), package)
        return [f"{origin}.{alias.name}" for alias in node.names]
    if _last_name(node.func) in _IMPORTERS:
        name = _pattern(node.args[0], module, package) if node.args else "*"
        # A relative name starts from a second argument, which could be any package.
        return ["*" if name.startswith(".") else name.partition(":")[0]]
    return ["*"] if _last_name(node.func) in _LOADERS else []


def _written_by(call: ast.Call) -> list[ast.expr]:
    """Returns the expressions that name a file to write, as in `open("log.txt", "a")`."""
    name, keywords = _last_name(call.func), [each.value for each in call.keywords]
    owner = getattr(call.func, "value", None)
    if isinstance(owner, ast.Call) and _last_name(owner.func) == "Path":
        paths, options = owner.args, call.args
    elif isinstance(owner, ast.BinOp):
        paths, options = [owner], call.args
    else:
        paths, options = [*call.args, *keywords], call.args[1:]
    modes = (str(each.value) for each in [*options, *keywords] if isinstance(each, ast.Constant))
    is_opened_to_write = name == "open" and any(map(_WRITE_MODE.fullmatch, modes))
    if is_opened_to_write or (owner and name in _WRITERS):
        return [part for path in paths for part in _path_parts(path)]
    return []


def _path_parts(path: ast.expr) -> list[ast.expr]:
    """Returns what a path is joined from, by `/`, `Path` or `os.path.join`."""
    if isinstance(path, ast.BinOp):
        return [*_path_parts(path.left), *_path_parts(path.right)]
    if isinstance(path, ast.Call) and _last_name(path.func) in ("Path", "join"):
        return [part for each in path.args for part in _path_parts(each)]
    return [path]


def _absolute(name: str, package: str) -> str:
    try:
        return resolve_name(name, package)
    except ImportError:
        return package


def _pattern(node: ast.expr, module: str, package: str) -> str:
    """Returns the text that an expression gives, with `*` for each computed part."""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else ""
    if isinstance(node, ast.JoinedStr):
        return "".join(_pattern(part, module, package) for part in node.values)
    if isinstance(node, ast.FormattedValue):
        return _pattern(node.value, module, package)
    return {"__name__": module, "__package__": package}.get(getattr(node, "id", ""), "*")


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
