"""A few of the random histories and crashes, of which the benchmarks run many."""

import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("stale 1", "all 25 steps held"),
        ("twice 1", "all 25 steps held"),
        ("crashes 6", "all 6 ended in a clean run's bytes"),
    ],
)
def test_random_histories_and_kills_end_in_a_clean_runs_bytes(command, verdict, tmp_path):
    # In a process of its own, as it forks.
    program = [sys.executable, "-m", "tests.support.oracles", *command.split(), tmp_path]
    assert verdict in subprocess.check_output(program, cwd=ROOT, text=True)
