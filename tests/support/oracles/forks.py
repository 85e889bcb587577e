"""Runs the `runner` command and its workers as forks of this process, which has imported them.

Starting interpreters would take nine tenths of the time of thousands of small runs.
"""

import atexit
import gc
import hashlib
import importlib
import os
import pickle
import pkgutil
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import pydantic

from runner import cli, processes
from runner.config.hydra_internals import _Loader
from runner.observer import watcher
from runner.observer.region import preloading
from tests.support import ROOT

_TIMEOUT_S = 90
_FILE_EVENTS = {"open", "os.chmod", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}
_ROLE = "RUNNER_ORACLE_ROLE"
_PRELOADED: set[str] = set()
_SHARED = (str(ROOT), sys.prefix, sys.base_prefix)


class Broken(Exception):
    """A promise that a fault broke."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Broken(otherwise)


def start_with_observer(module: str) -> None:
    """Starts this program again with the library loaded, which a fork can't be given."""
    if (wanted := os.environ | preloading()) != dict(os.environ):
        os.execve(sys.executable, [sys.executable, "-m", module, *sys.argv[1:]], wanted)


def preload(*packages: str) -> None:
    """Imports the core and these packages, and composes a config once, which builds its parser."""
    for package in ("runner", *packages):
        for found in pkgutil.walk_packages(
            importlib.import_module(package).__path__, f"{package}."
        ):
            if not {"__main__", "ray", "cluster", "testing", "reports"} & {*found.name.split(".")}:
                importlib.import_module(found.name)
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        cli.main(["task=wds_resize", "data.in=/a/b-1_c.d", "seed=1", "reuse=false", "--cfg", "job"])
        cli.main(["tasks"])
        importlib.import_module("rich.progress")
    _compose_once()
    metadata.entry_points = cache(metadata.entry_points)
    metadata.entry_points(group="runner")
    pydantic.TypeAdapter(int)  # looks for its plugins
    watcher.note_loaded_modules = lambda: None  # A real worker starts with few of these.
    _PRELOADED.update(sys.modules)
    gc.freeze()


def _compose_once() -> None:
    """Has Hydra compose each choice of task once for all forks, as that is half of a small run."""
    compose, folder = _Loader.composed, Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)

    def remembered(loader: _Loader, *arguments: Any) -> Any:
        file = folder / hashlib.sha256(repr([loader.implied, arguments]).encode()).hexdigest()
        if not file.exists():
            file.write_bytes(pickle.dumps(compose(loader, *arguments)))
        return pickle.loads(file.read_bytes())

    _Loader.composed = remembered


def run_forked(
    arguments: Sequence[object], prepare: Callable[[], object] = lambda: None
) -> "subprocess.CompletedProcess[str]":
    """Runs `runner ARGUMENTS`, after `prepare`, and waits until every process of it has ended."""
    words = list(map(str, arguments))
    reading, writing = os.pipe()
    with tempfile.TemporaryFile() as stdout, os.fdopen(reading, "rb", buffering=0) as stderr:

        def main() -> int:
            os.dup2(stdout.fileno(), 1)
            os.dup2(writing, 2)
            os.environ[_ROLE] = "runner"
            processes.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": _ForkedWorker})
            prepare()
            return cli.main(words)

        pid = _fork(main)
        os.close(writing)
        # Every process of the run holds this pipe, so it ends only when all have.
        said = b""
        while (is_ready := select.select([stderr], [], [], _TIMEOUT_S)[0]) and (
            chunk := stderr.read(1 << 16)
        ):
            said += chunk
        if not is_ready:
            os.kill(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        expect(is_ready, f"a process is still there after {_TIMEOUT_S} s: {said.decode()}")
        stdout.seek(0)
        return subprocess.CompletedProcess(words, status, stdout.read().decode(), said.decode())


@dataclass
class Tripwire:
    """Signals the runner, or one worker, at the nth operation on a file below `root`.

    The count starts with the first unit. With a delay, the signal falls between two operations.
    """

    victim: str
    root: Path
    note: Path
    """Gets a line for each operation counted."""
    nth: int | None = None
    signal_number: int = signal.SIGKILL
    delay_s: float = 0
    counted: str | None = None
    """Whose operations count, if not the victim's."""

    def install(self) -> None:
        self._is_armed = False
        self._runner = os.getpid()
        self._note = os.fspath(self.note)
        self.note.write_text("")
        sys.addaudithook(self._see)

    def _see(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _FILE_EVENTS or not (path := str(arguments[0])).startswith(str(self.root)):
            return
        self._is_armed |= path.endswith("/.units")
        if self._is_armed and os.environ[_ROLE] == (self.counted or self.victim):
            with open(self._note, "ab", buffering=0) as note:  # noqa: PTH123
                note.write(f"{event:<15}\n".encode())
                is_due = note.tell() == 16 * (self.nth or 0)  # the workers count together
            if is_due and self.delay_s:
                threading.Timer(self.delay_s, self._strike).start()
            elif is_due:
                self._strike()

    def _strike(self) -> None:
        os.symlink(self.victim, f"{self._note}.struck")  # noqa: PTH211
        os.kill(self._runner if self.victim == "runner" else os.getpid(), self.signal_number)

    def operations(self) -> list[str]:
        return self.note.read_text().split()

    def take_struck(self) -> bool:
        """Says whether the signal was sent, and forgets it."""
        with suppress(FileNotFoundError):
            Path(f"{self.note}.struck").unlink()
            return True
        return False


class _ForkedWorker:
    """Stands in for the `subprocess.Popen` of `WorkerProcess`."""

    def __init__(self, command: list[str], env: dict[str, str], **_: object) -> None:
        function, descriptor, parent = command[-3:]

        def main() -> int:
            os.dup2(2, 1)
            os.closerange(3, int(descriptor))
            os.closerange(int(descriptor) + 1, 1024)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            os.environ.update(env, **{_ROLE: "worker"})
            for name in sys.modules.keys() - _PRELOADED:  # A real worker has none of the task's.
                if not (getattr(sys.modules[name], "__file__", None) or "").startswith(_SHARED):
                    del sys.modules[name]
            connection = Connection(int(descriptor))
            processes._serve(lambda: pkgutil.resolve_name(function), connection, int(parent))
            return 0

        self.returncode: int | None = None
        self.pid = _fork(main)
        with suppress(ProcessLookupError):
            while os.getpgid(self.pid) != self.pid:
                os.sched_yield()

    def wait(self) -> int:
        with suppress(ChildProcessError):
            self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.returncode or 0


def _fork(main: Callable[[], int]) -> int:
    sys.stdout.flush()
    return os.fork() or _be_child(main)


def _be_child(main: Callable[[], int]) -> NoReturn:
    status = 1
    try:
        os.setpgid(0, 0)
        gc.freeze()
        status = main()
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)
