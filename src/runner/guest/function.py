"""Imports a user's function, describes its parameters as keys, and calls it."""

from __future__ import annotations

import inspect
import os
import sys
from dataclasses import asdict
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Optional, get_args

from ..errors import Refused, nearest
from ..modules import imported_modules, project_files
from ..plugins.annotations import hint
from ..plugins.fields import NO_DEFAULT, Field, keys_of
from .channel import Channel, report_result
from .events import emit
from .imports import NeedsRunner
from .values import arguments_for

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_Parameter = inspect.Parameter


def main() -> None:
    """Runs the function whose file or module, and whose name, are the two arguments."""
    place, name = sys.argv[1:]
    sys.argv[:], pid = [place], os.getpid()
    sys.path[:] = [each for each in sys.path if each]
    channel = Channel(f"{place}:{name}")
    function = _Function(_find(_import(place), place, name))
    values, run = channel.answer(function)
    arguments = function.arguments(values)
    if not function.run_parameters:
        returned = function.call(arguments)
    else:
        with _function_run()(emit, function.module, **run) as given:
            arguments.update(dict.fromkeys(function.run_parameters, given))
            returned = function.call(arguments)
            report_result(returned)
    if os.getpid() == pid:  # and not a fork of the code, on its way out
        report_result(returned)


class _Function:
    """A function whose parameters are settings. Runner asks it `describe` and `check`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.module = function.__module__
        self._function, self._signature = function, inspect.signature(function)
        self.run_parameters: list[str] = []
        self._fields = list(self._find_fields())
        self._keys = {key.name: key for key in keys_of(self._fields)}
        if self.run_parameters:
            _function_run()

    def describe(self) -> dict[str, Any]:
        modules = imported_modules()
        own = {name: file for name, file in modules.items() if name == self.module}
        return {
            "keys": [asdict(key) for key in self._keys.values()],
            "docstring": inspect.getdoc(self._function) or "",
            "sources": project_files({**own, **modules}),
        }

    def check(self, values: dict[str, Any]) -> None:
        self.arguments(values)

    def arguments(self, values: dict[str, Any]) -> dict[str, Any]:
        kinds = {each.kind for each in self._signature.parameters.values()}
        types = dict.fromkeys(values if _Parameter.VAR_KEYWORD in kinds else (), Any)
        types.update({field.name: field.annotation for field in self._fields})
        return arguments_for(types, self._without_defaults(values, ""), "")

    def call(self, arguments: dict[str, Any]) -> Any:
        parameters = self._signature.parameters.values()
        leading = [each for each in parameters if each.kind is _Parameter.POSITIONAL_ONLY]
        positional = [arguments.pop(each.name, each.default) for each in leading]
        returned = self._function(*positional, **arguments)
        if inspect.iscoroutine(returned):
            import asyncio

            return asyncio.run(returned)
        return returned

    def _find_fields(self) -> Iterator[Field]:
        for each in self._signature.parameters.values():
            if each.kind in (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD):
                continue
            kind = self._type_of(each)
            if _is_run(each.annotation, kind):
                self.run_parameters.append(each.name)
                continue
            if each.default is None and kind is not Any:
                kind = Optional[kind]
            default = NO_DEFAULT if each.default is each.empty else each.default
            yield Field(each.name, each.name, kind, default)

    def _type_of(self, parameter: _Parameter) -> Any:
        if parameter.annotation is not parameter.empty:
            names = getattr(inspect.unwrap(self._function), "__globals__", {})
            try:
                return hint(parameter.annotation, names)
            except (NameError, AttributeError, TypeError):
                pass  # It names what only a type checker imports, or a later Python has.
        has_type = parameter.default is not None and parameter.default is not parameter.empty
        return type(parameter.default) if has_type else Any

    def _without_defaults(self, values: dict[str, Any], prefix: str) -> dict[str, Any]:
        """Leaves out what wasn't changed and has a default that plain values may not spell."""
        kept = {}
        for name, value in values.items():
            key = self._keys.get(f"{prefix}{name}")
            if key is None:
                is_group = isinstance(value, dict)
                kept[name] = (
                    self._without_defaults(value, f"{prefix}{name}.") if is_group else value
                )
            elif repr(value) != repr(key.default) or (prefix and not str(value).startswith("<")):
                kept[name] = value
        return kept


def _function_run() -> Any:
    """Returns what makes a `Run`, from the runner that is installed beside the code."""
    try:
        import_module("runner.guest")  # which a release from before this protocol lacks
        return import_module("runner.scripts.function_run").function_run
    except ImportError:
        raise NeedsRunner("runner.Run") from None


def _is_run(annotation: object, kind: object) -> bool:
    """Says whether a parameter takes the `Run`, even if only a type checker imports that."""
    if kind is Any and isinstance(annotation, str):
        return annotation.partition(" | None")[0] in ("Run", "runner.Run")
    homes = (
        f"{each.__module__}.{each.__name__}"
        for each in (kind, *get_args(kind))
        if isinstance(each, type)
    )
    return "runner.execution.context.Run" in homes


def _import(place: str) -> ModuleType:
    if not place.endswith(".py"):
        sys.path.insert(0, str(Path.cwd()))
        return import_module(place)
    file = Path(place).resolve()
    sys.path.insert(0, str(file.parent))
    root, parts = file.parent, [file.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    if parts[1:] and file.stem.isidentifier():
        sys.path.insert(1, str(root))
        return import_module(".".join(parts))
    # By its path, since a module of the standard library may have its name.
    spec = util.spec_from_file_location(file.stem, file)
    assert spec and spec.loader
    sys.modules[file.stem] = module = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _find(module: ModuleType, place: str, name: str) -> Callable[..., Any]:
    if callable(function := getattr(module, name, None)):
        return function  # type: ignore[no-any-return]
    own = [
        key
        for key, each in vars(module).items()
        if inspect.isfunction(each) and each.__module__ == module.__name__
    ]
    advice = nearest(name, own, f"it has {', '.join(own) or 'none'}")
    raise Refused(f"{place} has no function {name!r}; {advice}")
