"""A few of the kills of `python -m benchmarks.faults`."""

import pytest

from tests.support.oracles.jobs import TASKS, Job
from tests.support.oracles.kills import kill


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_the_same_command_after_a_kill_gives_a_clean_run_s_bytes(task, tmp_path):
    job = Job.prepare(task, tmp_path / "job", files=6)
    kills = [kill(job, number, tmp_path / "outputs", earliest=0.5) for number in (0, 1)]
    assert [(each.victim, each.resumed.status) for each in kills] == [
        ("runner", "succeeded"),
        ("worker", "succeeded"),
    ]
