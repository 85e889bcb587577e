"""The command, folder and environment that the settings ask for."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from runner import Refused
from runner_tasks.serving.endpoint import Endpoint
from runner_tasks.serving.server.ports import is_this_machine, port_holders
from runner_tasks.serving.settings import ServerSettings

# Importing the package would take seconds, and write log files into the current folder.
_FIND_PACKAGE = "import importlib.util as u; print(u.find_spec('paddle_serving_server').origin)"


@dataclass(frozen=True)
class Launch:
    words: Sequence[str]
    folder: Path
    env: Mapping[str, str] = field(repr=False)


@contextmanager
def launch_of(settings: ServerSettings, device: str) -> Iterator[Launch]:
    words = shlex.split((settings.command or "").replace("{device}", device))
    if words[0].endswith(".py"):
        words.insert(0, python_of(settings))
    if settings.dir or not settings.example:
        yield Launch(words, source_folder(settings), environment_of(settings))
        return
    with tempfile.TemporaryDirectory(prefix="runner-server-") as scratch:
        copy = shutil.copytree(source_folder(settings), Path(scratch, settings.example))
        yield Launch(words, copy, environment_of(settings))


def python_of(settings: ServerSettings) -> str:
    if settings.python is None:
        return sys.executable
    path = settings.python.expanduser().absolute()  # Not resolved: that would leave its venv.
    found = shutil.which(path) or (path.parent == Path.cwd() and shutil.which(path.name))
    if not found:
        raise Refused(f"server.python: {path} is no program; give an interpreter, ENV/bin/python")
    return str(found)


def environment_of(settings: ServerSettings) -> dict[str, str]:
    env = os.environ | {"PYTHONUNBUFFERED": "1"}  # Else a killed server's last lines are lost.
    if settings.python:
        env["PATH"] = os.pathsep.join([str(Path(python_of(settings)).parent), *os.get_exec_path()])
    return env | settings.env


def source_folder(settings: ServerSettings) -> Path:
    """Returns the folder that holds the server's files."""
    if settings.dir:
        if not (folder := settings.dir.expanduser().absolute()).is_dir():
            raise Refused(f"server.dir: {folder} is no folder")
        return folder
    if not (example := settings.example_preset):
        return Path.cwd()
    python = python_of(settings)
    found = subprocess.run(
        [python, "-c", _FIND_PACKAGE],
        env=environment_of(settings),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    folder = Path(found.stdout.strip()).parent / example.folder
    if found.returncode or not folder.is_dir():
        raise Refused(
            f"{python} has no Paddle Serving (paddle-serving-server 0.9.0); give one that has as "
            "server.python. `make paddle` builds build/paddle/bin/python"
        )
    return folder


def check_launch(settings: ServerSettings, endpoints: Sequence[Endpoint]) -> None:
    python_of(settings)
    if settings.command is None:
        return
    source_folder(settings)
    for endpoint in endpoints:
        if not is_this_machine(endpoint.host):
            raise Refused(
                f"{endpoint} is not on this machine, so it can't be the server that "
                "server.command starts; use server.command=null for one that is running"
            )
    if holders := port_holders(endpoints):
        raise Refused(f"{'; '.join(holders)}. Stop it, or use that server with server.command=null")
