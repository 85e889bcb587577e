"""Imports a user's function, describes its parameters as keys, and calls it."""

import inspect
import sys
from collections.abc import Callable, Iterator
from importlib import import_module, util
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from runner.config.validation import validate
from runner.errors import Refused, nearest
from runner.modules import imported_modules
from runner.plugins.keys import Key, keys_in
from runner.scripts.host import Host

_Parameter = inspect.Parameter


def host_function(
    connection: "Connection[Any, Any]", place: str, name: str, path: list[str]
) -> None:
    host = Host(connection, f"{place}:{name}")
    with host.running():
        sys.argv[:], sys.path[:] = [place], path
        function = _Function(_find(_import(place), place, name))
        values, fields = host.answer(function)
        arguments = function.arguments(values)
        if not function.run_parameters:
            host.report_result(function.call(arguments))
            return
        from runner.scripts.function_run import function_run

        with function_run(host, function.module, **fields) as run:
            host.report_result(
                function.call(arguments | dict.fromkeys(function.run_parameters, run))
            )


class _Function:
    """A function whose parameters are settings. Runner asks it `describe` and `check`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.module = function.__module__
        self._function, self._signature = function, inspect.signature(function)
        self.run_parameters: list[str] = []
        # Under other names, since a parameter may be called `json`, `schema` or `_seed`.
        fields: dict[str, Any] = {f"field{n}": field for n, field in enumerate(self._fields())}
        kinds = {each.kind for each in self._signature.parameters.values()}
        config = ConfigDict(
            arbitrary_types_allowed=True,
            extra="allow" if _Parameter.VAR_KEYWORD in kinds else "forbid",
        )
        self._model: type[BaseModel] = create_model("Settings", __config__=config, **fields)
        self._keys = {key.name: key for key in keys_in(self._model)}

    def describe(self) -> tuple[list[Key], str, dict[str, str]]:
        """Returns its keys, its docstring and the imported modules, its own first."""
        modules = imported_modules()
        own = {name: file for name, file in modules.items() if name == self.module}
        return list(self._keys.values()), inspect.getdoc(self._function) or "", own | modules

    def check(self, values: dict[str, Any]) -> None:
        self.arguments(values)

    def arguments(self, values: dict[str, Any]) -> dict[str, Any]:
        settings = validate(self._model, self._without_defaults(values, ""), self._keys)
        fields = self._model.model_fields
        given = {
            str(fields[name].alias): getattr(settings, name)
            for name in settings.model_fields_set & fields.keys()
        }
        return given | (settings.model_extra or {})

    def call(self, arguments: dict[str, Any]) -> Any:
        parameters = self._signature.parameters.values()
        leading = [each for each in parameters if each.kind is _Parameter.POSITIONAL_ONLY]
        positional = [arguments.pop(each.name, each.default) for each in leading]
        returned = self._function(*positional, **arguments)
        if inspect.iscoroutine(returned):
            import asyncio

            return asyncio.run(returned)
        return returned

    def _fields(self) -> Iterator[tuple[Any, Any]]:
        for each in self._signature.parameters.values():
            if each.kind in (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD):
                continue
            kind = self._type_of(each)
            if _is_run(each.annotation, kind):
                self.run_parameters.append(each.name)
            elif each.default is each.empty:
                yield kind, Field(alias=each.name)
            else:
                kind = (
                    kind | None
                    if each.default is None and isinstance(kind, type) and kind is not Any
                    else kind
                )
                yield (
                    kind,
                    Field(default_factory=lambda default=each.default: default, alias=each.name),
                )

    def _type_of(self, parameter: _Parameter) -> Any:
        if parameter.annotation is not parameter.empty:
            holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
            names = getattr(inspect.unwrap(self._function), "__globals__", {})
            try:
                return get_type_hints(holder, names, include_extras=True)["it"]
            except (NameError, AttributeError, TypeError):
                pass  # It names what only a type checker imports.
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


def _is_run(annotation: object, kind: object) -> bool:
    """Says whether a parameter takes the `Run`, even if only a type checker imports that."""
    if kind is Any and isinstance(annotation, str):
        return annotation.removesuffix(" | None") in ("Run", "runner.Run")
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
