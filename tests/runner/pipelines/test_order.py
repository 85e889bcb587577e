"""Steps that hand a file to each other through the project."""

import json
from pathlib import Path

import pytest

from tests.support.watching import computed

STEPS = {"prep": {"command": "cp raw mid.txt"}, "use": {"command": "sh use.sh"}}


@pytest.fixture(autouse=True)
def project(write):
    write({"raw": "1", "use.sh": 'cat mid.txt > "$RUNNER_FILES/result"'})


def result():
    return Path("outputs/flow/latest/steps/use/files/result").read_text()


def test_steps_start_in_the_files_order_and_then_in_the_order_that_was_seen(typed, write):
    write({"flow.yaml": json.dumps({"steps": STEPS})})
    assert computed(typed("flow.yaml")) == ["prep", "use"]
    write({"raw": "2", "flow.yaml": json.dumps({"steps": dict(reversed(STEPS.items()))})})
    assert typed("flow.yaml", "--dry-run").stdout.splitlines() == [
        "prep  will run: raw changed",
        "use   may run:  it needs prep, whose files may change",
    ]
    assert (typed("flow.yaml", "jobs=2").returncode, result()) == (0, "2")
    assert computed(typed("flow.yaml")) == []


@pytest.mark.parametrize("old", [{"mid.txt": "old"}, {}])
def test_a_run_that_got_the_order_wrong_fails_and_the_next_is_right(typed, write, old):
    write({**old, "flow.yaml": json.dumps({"steps": dict(reversed(STEPS.items()))})})
    wrong = typed("flow.yaml")
    assert wrong.returncode == 1
    assert "the step use read mid.txt before prep wrote it" in wrong.stderr
    assert (computed(typed("flow.yaml")), result()) == (["use"], "1")


def test_needs_says_it_outright_also_for_a_dep_that_is_not_there_yet(typed, write):
    use = {**STEPS["use"], "needs": ["prep"], "deps": ["mid.txt"]}
    write({"flow.yaml": json.dumps({"steps": {"use": use, "prep": STEPS["prep"]}})})
    assert (computed(typed("flow.yaml")), result()) == (["prep", "use"], "1")
    write(
        {
            "flow.yaml": json.dumps(
                {"steps": {"use": {**use, "needs": ["perp"]}, "prep": STEPS["prep"]}}
            )
        }
    )
    assert "prep" in typed("flow.yaml").stderr


def test_a_tasks_own_key_named_needs_stays_its_own(typed, write):
    write({"f.py": "def f(needs: list[str]): return len(needs)"})
    write({"flow.yaml": "steps: {a: {task: 'f.py:f', needs: [x, y]}}"})
    assert "a.result  2" in typed("flow.yaml").stderr
