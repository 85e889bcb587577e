"""Notes what only Python knows: the modules that it loads or looks for, and the variables read.

It runs in the user's process, so the guest uses it too. Notes go to the preloaded library and, as
an audit event, to any fallback. Both are there once per process, however many copies of this
module are.
"""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder, SourceFileLoader

from ..modules import drop_stale_bytecode, imported_modules, is_own
from ..overlay import folders, overlaid
from .accesses import IMPORTED, LOADED, NO_MODULE, VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

AUDIT_EVENT = "runner.note"
MUTE, UNMUTE, ATTACH, PROBE = "+", "-", "@", "?"
_MESSAGE = "/\x01runner/"
_OURS = "_is_runners"
_READ_FOR_THEIR_CALLER = {"os", "collections.abc", "posixpath", "pathlib", "pathlib._local"}
_READ_FOR_THE_PROJECT = {"omegaconf.resolvers.oc", "torch._dynamo.variables.functions"}
_SCAN_THE_IMPORT_PATH = ("importlib.metadata", "importlib_metadata", "pkg_resources")


def note(kind: str, text: str = "") -> bool:
    """Passes on an access, or an order to the library, and says whether that is observing."""
    try:
        sys.audit(AUDIT_EVENT, kind, text)
        return os.access(_MESSAGE + kind + text, os.F_OK)
    except ValueError:  # such as a NUL in a name
        return False


@contextmanager
def muted() -> Iterator[None]:
    """Leaves out the files that this thread touches meanwhile."""
    note(MUTE)
    try:
        yield
    finally:
        note(UNMUTE)


def note_loaded_modules() -> None:
    """Notes the modules and shared libraries that were loaded before, or unseen."""
    for name, file in imported_modules().items():
        if name.count(".") < 2 or is_own(file):  # which is enough to tell a library
            note(LOADED, os.path.abspath(file))
    note(PROBE)


def watch() -> None:
    """Starts to note all of that. Without the library or a fallback, the notes go nowhere."""
    load_current_code()
    if not hasattr(PathFinder.find_spec, _OURS):
        _watch_searches()
        _watch_variables()


def load_current_code() -> None:
    """Has the user's modules load from their source where their bytecode may be stale."""
    if hasattr(get_code := SourceFileLoader.get_code, _OURS):
        return

    def current_code(loader: SourceFileLoader, fullname: str) -> Any:
        if is_own(file := os.path.abspath(loader.path)):
            note(IMPORTED, file)
            with muted():
                drop_stale_bytecode(file)
        return get_code(loader, fullname)

    setattr(current_code, _OURS, True)
    SourceFileLoader.get_code = current_code  # type: ignore[assignment, method-assign]


def _watch_searches() -> None:
    """Counts a folder of the import path for the modules looked for, and not for all it holds."""
    find_spec = PathFinder.find_spec

    def searching(_: type, fullname: str, path: Any = None, target: Any = None) -> Any:
        searched = path
        if folders()[1]:
            searched = [overlaid(os.path.abspath(f)) for f in (sys.path if path is None else path)]
        with muted():
            spec = find_spec(fullname, searched, target)
        with suppress(Exception):
            _note_search(fullname, sys.path if searched is None else searched, spec)
            if spec and fullname in _SCAN_THE_IMPORT_PATH:
                _mute_on_import(spec.loader)
        return spec

    setattr(searching, _OURS, True)
    PathFinder.find_spec = classmethod(searching)  # type: ignore[assignment, method-assign]
    for name in sys.modules.keys() & _SCAN_THE_IMPORT_PATH:
        _mute_scans(sys.modules[name])


def _note_search(module: str, path: Any, spec: Any) -> None:
    name, origin = module.rpartition(".")[2], spec and spec.origin
    for folder in map(os.path.abspath, path):
        if origin and origin.startswith((f"{folder}/{name}.", f"{folder}/{name}/")):
            if not origin.endswith(".py"):
                note(LOADED, origin)
            return
        if is_own(f"{folder}/") or not (spec or "." in module):
            note(NO_MODULE, f"{folder}/{name}")


def _mute_on_import(loader: Any) -> None:
    def exec_module(module: Any) -> None:
        del loader.exec_module
        with muted():
            loader.exec_module(module)
        _mute_scans(module)

    loader.exec_module = exec_module


def _mute_scans(module: Any) -> None:
    with suppress(AttributeError):
        module.FastPath.children = muted()(module.FastPath.children)


def _watch_variables() -> None:
    environ: Any = type(os.environ)
    get, iterate = environ.__getitem__, environ.__iter__
    copying: dict[int, object] = {}

    def note_variable(key: Any) -> bool:
        with suppress(Exception):
            frame = _own_caller()
            if frame and copying.get(get_ident()) != (frame.f_code, frame.f_lasti):
                note(VARIABLE, os.fsdecode(key))
        return True

    def note_copy() -> bool:
        # Counting a whole copy would run a step again in each new terminal.
        with suppress(Exception):
            if frame := _own_caller():
                copying[get_ident()] = frame.f_code, frame.f_lasti
                for text in frame.f_code.co_consts:
                    if isinstance(text, str) and text.isupper() and text.isidentifier():
                        note(VARIABLE, text)
        return True

    def getting(self: Any, key: Any) -> Any:
        note_variable(key)
        return get(self, key)

    def iterating(self: Any) -> Any:
        note_copy()
        return iterate(self)

    for noting in (note_variable, note_copy):
        # torch.compile calls a function with this mark as it is, and would fail to trace ours.
        vars(noting)["_dynamo_marked_constant"] = True
    environ.__getitem__, environ.__iter__ = getting, iterating


def _own_caller() -> Any:
    """Returns the frame that asks for a variable, if it is the project's or stands in for that."""
    frame: Any = sys._getframe(3)
    while (module := frame.f_globals.get("__name__")) in _READ_FOR_THEIR_CALLER:
        frame = frame.f_back
    file = frame.f_code.co_filename
    is_script = module == "__main__" and not file.startswith("/")
    return frame if is_script or is_own(file) or module in _READ_FOR_THE_PROJECT else None
