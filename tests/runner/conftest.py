import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest

from runner.cli import main


@pytest.fixture(autouse=True)
def with_toys(toys):
    """The core's tests all run the toy tasks."""


@pytest.fixture
def texts(tmp_path):
    """Three files, whose natural order is not their alphabetical one."""
    folder = tmp_path / "texts"
    folder.mkdir()
    for name, text in {"1.txt": "one", "2.txt": "two", "10.txt": "ten"}.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """A file here makes the unit of the same name misbehave.

    It lies in a cache, or deleting it would count against the later units of the same worker.
    """
    folder = tmp_path / ".cache/faults"
    folder.mkdir(parents=True)
    monkeypatch.setenv("TOY_FAULTS", str(folder))
    return folder


@pytest.fixture
def write(tmp_path):
    """Writes files into the test's folder, by their relative paths."""

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))

    return write


@pytest.fixture
def typed(tmp_path, monkeypatch, capfd):
    """The `runner` command in this process, which saves loading Hydra for each call."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr("runner.cli.stdout.atexit", mock.Mock())

    def typed(*arguments):
        capfd.readouterr()
        status = main([*map(str, arguments)])
        return subprocess.CompletedProcess(arguments, status, *capfd.readouterr())

    return typed
