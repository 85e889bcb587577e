"""Gives a test, and the processes that it starts, simulated GPUs and leases of their own."""

import os
import sys
from pathlib import Path

from tests.toys.driver import pynvml


def simulate_gpus(monkeypatch, tmp_path, *uuids):
    monkeypatch.setitem(sys.modules, "pynvml", pynvml)
    monkeypatch.syspath_prepend(Path(pynvml.__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(Path(pynvml.__file__).parent), prepend=os.pathsep)
    monkeypatch.setenv("TOY_GPUS", " ".join(uuids))
    monkeypatch.setenv("RUNNER_LEASES", str(tmp_path / "leases"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
