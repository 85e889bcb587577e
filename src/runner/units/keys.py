"""Gives each unit the key that it is journalled under: the fingerprint of all that it rests on."""

import os
import pickle
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.inputs.file import File
from runner.libraries.data_files import MAX_DATA_FILES
from runner.libraries.reach import Reach, reach_of
from runner.units.changes import PathState, data_path
from runner.units.fingerprint import fingerprint
from runner.units.work import MapCall, Unit

MAX_CHECKED_FILES = 2000
"""If the arguments' `Path`s lead to more, the driver checks them once, rather than each unit."""


class ModuleCode:
    """What the modules of one run can reach, each worked out once."""

    def __init__(self, declared: Iterable[str]) -> None:
        self._declared = list(declared)
        self._reaches: dict[tuple[str, str], Reach] = {}

    def reach(self, module: str, own: str) -> Reach:
        key = module, own.partition(".")[0]
        if key not in self._reaches:
            self._reaches[key] = reach_of(module, declared=self._declared, own=own)
        return self._reaches[key]


class UnitKeys:
    """Makes the keys of one `run.map` call."""

    def __init__(
        self,
        function: Callable[..., Any],
        units: Iterable[object],
        arguments: dict[str, Any],
        device: str,
        run: Path,
        code: ModuleCode,
    ) -> None:
        module, name = function.__module__, getattr(function, "__qualname__", "")
        if module == "__main__" or getattr(sys.modules.get(module), name, None) is not function:
            raise TypeError("run.map needs a function at the top level of an importable module")
        self._module, self._code = module, code
        self._reaches = {module: _without_units(code.reach(module, module), units)}
        paths = PathState()
        self._shared = fingerprint(
            [
                f"{module}:{name}",
                self._reaches[module].fingerprint,
                device,
                sorted(arguments.items()),
            ],
            paths,
            self._code_of,
        )
        is_large = len(paths.files) > MAX_CHECKED_FILES
        self.unchecked_paths = paths if is_large else PathState()
        """What the driver must check when the call ends."""
        reaches = tuple(self._reaches.values())
        self.call = MapCall(
            function, pickle.dumps(arguments), run, reaches, PathState() if is_large else paths
        )

    def unit(self, value: object) -> Unit:
        key = fingerprint([self._shared, value], paths := PathState(), self._code_of)
        # A random key is one that no later run asks for.
        return Unit((self._shared and key) or os.urandom(16).hex(), value, paths)

    def _code_of(self, module: str) -> str:
        """Returns a module's name, with its fingerprint if the function doesn't reach it."""
        top = module.partition(".")[0]
        if top in sys.stdlib_module_names or top == "runner":
            return module
        if module in self._reaches[self._module].modules:
            return module
        self._reaches[module] = self._code.reach(module, self._module)
        return f"{module} {self._reaches[module].fingerprint}"


def _without_units(reach: Reach, units: Iterable[object]) -> Reach:
    """Leaves out a folder's files that are the units, so that a new one changes no other's key."""
    if not isinstance(units, list | tuple) or len(units) > MAX_DATA_FILES:
        return reach
    own = {os.path.realpath(each.location) for each in units if isinstance(each, File)}
    own |= {os.path.realpath(each) for each in units if isinstance(each, Path)}
    left_out = {file for file in reach.in_folders if os.path.realpath(data_path(*file)) in own}
    return replace(reach, data={k: v for k, v in reach.data.items() if k not in left_out})
