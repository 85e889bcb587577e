"""Waits for the code to import a library, and stands in for `runner` where it isn't installed."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


class Watcher:
    """A finder that finds nothing itself. It calls a function once a module has been imported."""

    def __init__(self, watchers: dict[str, Callable[[Any], None]]) -> None:
        self._watchers = watchers
        for name in watchers.keys() & sys.modules.keys():
            self._notify(sys.modules[name])

    def find_spec(self, name: str, *arguments: Any) -> ModuleSpec | None:
        if name not in self._watchers:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, *arguments) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and isinstance(loader := spec.loader, SourceFileLoader):

            def exec_module(module: ModuleType) -> None:
                del loader.exec_module
                loader.exec_module(module)
                self._notify(module)

            loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec

    def invalidate_caches(self) -> None:
        """Does nothing. Some libraries call this on every finder."""

    def _notify(self, module: ModuleType) -> None:
        with suppress(Exception):
            self._watchers.pop(module.__name__)(module)


class StandIn:
    """The last finder. It gives a `runner` that has only what needs no library."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name == "runner" else None  # type: ignore[arg-type]

    def invalidate_caches(self) -> None:
        """Does nothing. Some libraries call this on every finder."""

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from ..errors import Failed, Refused
        from ..storage.curves import log_metrics

        def missing(name: str) -> None:
            # Pickle and others ask every module for a name, and expect only an AttributeError.
            if name not in import_module("..__init__", __package__).__all__:
                raise AttributeError(f"module 'runner' has no attribute {name!r}")
            raise NeedsRunner(f"runner.{name}")

        vars(module).update(
            Failed=Failed, Refused=Refused, log_metrics=log_metrics, __getattr__=missing
        )


class NeedsRunner(ImportError):
    """The code uses a part of runner that its interpreter doesn't have."""

    def __init__(self, what: str) -> None:
        fix = f"{sys.executable} -m pip install '{source_of_runner()}'"
        super().__init__(f"{what} needs runner beside your code: {fix}")


def source_of_runner() -> str:
    """Returns what `pip install` takes to install this very runner."""
    import json
    import re
    from pathlib import Path

    site = Path(__file__).parents[2]
    for file in site.glob("hydra_task_runner-*.dist-info/direct_url.json"):
        origin = json.loads(file.read_bytes())
        vcs = origin.get("vcs_info")
        url = re.sub(r"(?<=://)[^/]+@", "", origin["url"])  # without a password
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    return str(site.parent)  # a checkout
