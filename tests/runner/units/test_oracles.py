"""A short run of `python -m benchmarks.reuse`, and of the crashes of `benchmarks.faults`."""

import subprocess
import sys

import pytest

from tests.conftest import ROOT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("reuse stale 0 1", "all 25 steps held"),
        ("reuse twice 0 1", "all 25 steps held"),
        ("faults crashes 0 6", "all 6 ended in a clean run's bytes"),
    ],
)
def test_random_histories_and_kills_end_in_a_clean_runs_bytes(command, verdict):
    # In a process of its own, as it forks.
    module, *arguments = command.split()
    program = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    assert verdict in subprocess.check_output(program, cwd=ROOT, text=True)
