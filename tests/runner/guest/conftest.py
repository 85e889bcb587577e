"""These tests run under each environment in `$GUESTS` (see `make guests`), or else in runner's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

GUESTS = [Path(each) for each in os.environ.get("GUESTS", "").split()] or [Path(sys.prefix)]
WITH_HYDRA = [each for each in GUESTS if any(each.glob("lib/*/site-packages/hydra"))]


def use(environment, monkeypatch):
    monkeypatch.setenv("RUNNER_PYTHON", program := f"{environment}/bin/python")
    return program


@pytest.fixture(params=GUESTS, ids=lambda each: each.name)
def python(request, monkeypatch):
    """The interpreter that runs the code. It has click and typer."""
    return use(request.param, monkeypatch)


@pytest.fixture(params=WITH_HYDRA, ids=lambda each: each.name)
def with_hydra(request, monkeypatch):
    return use(request.param, monkeypatch)


@pytest.fixture
def bare(python, tmp_path, monkeypatch):
    """The same Python in an environment of its own, which has no library."""
    subprocess.run([python, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    return use(tmp_path / "env", monkeypatch)
