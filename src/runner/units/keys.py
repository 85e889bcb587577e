"""Gives each unit the key that it is journalled under: the fingerprint of all that it is given.

What its code then reads, other modules and libraries included, is in its trace.
"""

import os
import pickle
import sys
import sysconfig
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from runner.libraries.installed import source_fingerprint
from runner.overlay import overlaid
from runner.storage.checksums import checksum_of
from runner.units.changes import PathState
from runner.units.fingerprint import fingerprint
from runner.units.traces import project_of
from runner.units.work import MapCall, Unit

MAX_CHECKED_FILES = 2000
"""If the arguments' `Path`s lead to more, the driver checks them once, rather than each unit."""


class UnitKeys:
    """Makes the keys of one `run.map` call."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: dict[str, Any],
        device: str,
        run: Path,
        observe: bool,
    ) -> None:
        module, name = function.__module__, getattr(function, "__qualname__", "")
        if module == "__main__" or getattr(sys.modules.get(module), name, None) is not function:
            raise TypeError("run.map needs a function at the top level of an importable module")
        self.function, self.paths = function, PathState()
        started_ns, file = time.time_ns(), getattr(sys.modules[module], "__file__", None) or ""
        # The module's checksum only spares a search among units that an edit has outdated.
        is_there = Path(source := overlaid(file)).is_file()
        code = [f"{module}:{name}", is_there and checksum_of(source), _runners_part()]
        self._shared = fingerprint([code, device, observe, sorted(arguments.items())], self.paths)
        is_large = len(self.paths.files) > MAX_CHECKED_FILES
        self.unchecked_paths = self.paths if is_large else PathState()
        """What the driver must check when the call ends."""
        self.call = MapCall(
            function=f"{module}:{name}",
            arguments=pickle.dumps(arguments),
            run=run,
            paths=PathState(given=self.paths.given) if is_large else self.paths,
            to_project=os.path.relpath(project_of(module), Path(file).resolve().parent),
            started_ns=started_ns,
            driver=os.getpid(),
            observe=observe,
        )

    def unit(self, value: object) -> Unit:
        key = fingerprint([self._shared, value], paths := PathState())
        # A random key is one that no later run asks for.
        return Unit((self._shared and key) or os.urandom(16).hex(), value, paths)


@cache
def _runners_part() -> list[str]:
    """Returns what identifies all of Python and runner that a unit's bytes can depend on."""
    packages = ("runner.inputs", "runner.units")
    return [sysconfig.get_python_version(), *map(source_fingerprint, packages)]
