"""Sets the guest up in a process that is just starting."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress

from .. import variables
from ..modules import imported_modules, is_installed, project_files
from .events import emit
from .imports import StandIn, Watcher, load_current_code

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def start() -> None:
    kind = os.environ[variables.KIND]
    watchers = {"hydra": _lazily("app", "join_apps")}
    if kind in ("script", "command"):
        watchers.update(dict.fromkeys(["argparse", "jsonargparse"], _lazily("parsers", "watch")))
        for name in ("click.core", "typer._click.core"):
            watchers[name] = _lazily("parsers", "watch_click")
    if kind == "command":
        watchers["shutil"] = _let_rmtree_take_files
    if variables.CHANNEL in os.environ and kind == "app":
        from .channel import Channel

        watchers["hydra"] = _lazily("app", "hold_app", Channel(sys.argv[0]))
    sys.meta_path.insert(0, Watcher(watchers))
    sys.meta_path.append(StandIn())
    load_current_code()
    version = ".".join(map(str, sys.version_info[:3]))
    emit("started", python=version, path=sys.path)
    atexit.register(_report_end, os.getpid())


def _lazily(module: str, name: str, *arguments: object) -> Callable[[Any], None]:
    def watcher(imported: Any) -> None:
        ours = __import__(f"{__package__}.{module}", fromlist=[name])
        getattr(ours, name)(imported, *arguments)

    return watcher


def _report_end(pid: int) -> None:
    if os.getpid() != pid:
        return  # a fork of the code, on its way out
    with suppress(Exception):
        modules = imported_modules()
        installed = {name.partition(".")[0] for name in modules if is_installed(modules[name])}
        emit("ended", path=sys.path, installed=sorted(installed), sources=project_files(modules))


def _let_rmtree_take_files(shutil: Any) -> None:
    """Makes `files/` a folder again before the code empties it, as `rmtree` refuses a link."""
    rmtree, files = shutil.rmtree, os.environ[variables.FILES]

    def removing(path: Any, *arguments: Any, **options: Any) -> Any:
        with suppress(Exception):
            if os.path.abspath(path) == files and os.path.islink(files):
                folder = os.path.realpath(files)
                os.unlink(files)
                os.rename(folder, files)
                os.symlink(files, folder)
        return rmtree(path, *arguments, **options)

    vars(removing).update(vars(rmtree), __wrapped__=rmtree)
    removing.__module__, removing.__qualname__ = "shutil", "rmtree"  # so that it can be pickled
    shutil.rmtree = removing
