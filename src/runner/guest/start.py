"""Sets the guest up in a process that is just starting."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress

from .. import variables
from ..observer import watcher
from ..observer.accesses import IMPORTED
from ..overlay import overlaid_file
from .events import emit
from .imports import StandIn, Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def start() -> None:
    _start_from_snapshot()
    kind = os.environ[variables.KIND]
    watchers = {"hydra": _lazily("app", "join_apps")}
    if kind in ("script", "command"):
        watchers.update(dict.fromkeys(["argparse", "jsonargparse"], _lazily("parsers", "watch")))
        for name in ("click.core", "typer._click.core"):
            watchers[name] = _lazily("parsers", "watch_click")
    if kind == "command":
        watchers["shutil"] = _let_rmtree_take_files
    if os.environ.get(variables.OBSERVER):
        watchers["transformers.trainer"] = _lazily("trainers", "watch_transformers")
        for package in ("lightning.pytorch", "pytorch_lightning"):
            name = f"{package}.trainer.connectors.logger_connector.logger_connector"
            watchers[name] = _lazily("trainers", "watch_lightning")
    if variables.CHANNEL in os.environ and kind == "app":
        from .channel import Channel

        watchers["hydra"] = _lazily("app", "hold_app", Channel(sys.argv[0]))
    sys.meta_path.insert(0, Watcher(watchers))
    sys.meta_path.append(StandIn())
    _observe()
    version = ".".join(map(str, sys.version_info[:3]))
    emit("started", python=version, path=sys.path)


def _observe() -> None:
    if not watcher.note(watcher.PROBE):
        from ..observer.fallback import Fallback

        sees_files = bool(os.environ.get(variables.OBSERVER))
        Fallback(lambda access: emit("accessed", access=access), sees_files).install()
        atexit.register(watcher.note_loaded_modules)
        if os.path.isfile(sys.argv[0]):
            watcher.note(IMPORTED, os.path.abspath(sys.argv[0]))
    watcher.watch()


def _start_from_snapshot() -> None:
    """Starts Python again with the snapshot's script, where a shell script named the project's."""
    if sys.argv[0][:1] != "-" and (script := overlaid_file(sys.argv[0])) != sys.argv[0]:
        words = getattr(sys, "orig_argv", [sys.executable, *sys.argv])
        options = words[1 : len(words) - len(sys.argv)]
        os.execv(sys.executable, [sys.executable, *options, script, *sys.argv[1:]])


def _lazily(module: str, name: str, *arguments: object) -> Callable[[Any], None]:
    def watch(imported: Any) -> None:
        ours = __import__(f"{__package__}.{module}", fromlist=[name])
        getattr(ours, name)(imported, *arguments)

    return watch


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
