"""Finds the interpreter that runs an app, a script or a function."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from runner.errors import Refused

VARIABLE = "RUNNER_PYTHON"
OLDEST = (3, 8)

# No shell can read it either, should the program be one.
_PROBE = "print(' '.join(map(str, __import__('sys').version_info[:2])) + ' is its Python')"
_PROBE_S = 30
_MARKS_OF_A_TOOL = ("uv-receipt.toml", "pipx_metadata.json")


@dataclass(frozen=True)
class Interpreter:
    program: str
    is_named: bool
    """Whether the user chose it, by the key or the variable."""

    @property
    def is_ours(self) -> bool:
        return self.program == sys.executable

    def other_active_environment(self) -> str | None:
        """Returns the environment that the shell has active, if the user may have meant that."""
        active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        if self.is_named or not active:
            return None
        return None if Path(active).resolve() == Path(self.program).parents[1].resolve() else active


def find_interpreter(python: str | None) -> Interpreter:
    """Returns what the key `python` means, or raises `Refused` with what is wrong with it."""
    if python:
        return Interpreter(_checked(python, "python="), is_named=True)
    if python := os.environ.get(VARIABLE):
        return Interpreter(_checked(python, f"{VARIABLE}="), is_named=True)
    if not any(Path(sys.prefix, mark).exists() for mark in _MARKS_OF_A_TOOL):
        return Interpreter(sys.executable, is_named=False)
    if not (found := shutil.which("python") or shutil.which("python3")):
        raise Refused("PATH has no python; activate your environment, or add python=ENVIRONMENT")
    return Interpreter(_checked(found, "PATH's "), is_named=False)


def _checked(given: str, label: str) -> str:
    path = os.path.expanduser(given)  # noqa: PTH111
    inside = (f"{path}/{each}" for each in ("bin/python", "bin/python3", "python"))
    if not (found := next(filter(None, map(shutil.which, [*inside, path])), None)):
        is_there = os.path.exists(path)  # noqa: PTH110
        fault = "is no Python, and has no bin/python" if is_there else "doesn't exist"
        raise Refused(f"{label}{given} {fault}; give a Python program or an environment's folder")
    # Not through its links: an environment's `python` is one.
    if (program := os.path.abspath(found)) != sys.executable:  # noqa: PTH100
        version, said = _probe(program)
        if not version:
            raise Refused(
                f"{label}{given} is no Python{said}; give one, or an environment's folder"
            )
        if version < OLDEST:
            old, oldest = (".".join(map(str, each)) for each in (version, OLDEST))
            raise Refused(
                f"{label}{given} is Python {old}, which is too old; use {oldest} or later"
            )
    return program


@lru_cache(maxsize=16)
def _probe(program: str) -> tuple[tuple[int, ...], str]:
    """Returns a program's version of Python, or else none and what it said."""
    try:
        done = subprocess.run(
            [program, "-S", "-c", _PROBE],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=_PROBE_S,
            text=True,
            errors="replace",
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return (), f" ({getattr(error, 'strerror', 'it gave no answer')})"
    if done.stdout.endswith(" is its Python\n"):
        return tuple(map(int, done.stdout.splitlines()[-1].split()[:2])), ""
    said = done.stderr.strip().partition("\n")[0][:200]
    return (), said and f" ({said})"
