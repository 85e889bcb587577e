"""A run that is named in any way counts as read, and `prune` spares it for that."""

from pathlib import Path

import pytest

import runner
from runner import Config, Input, Task
from tests.support.watching import record_in

MODEL = "outputs/model/v0001/files/m"


@pytest.fixture(autouse=True)
def models(typed):
    """Two runs, of which the first failed and has nothing else to keep it."""
    for status in (1, 0):
        typed("name=model", "--", "sh", "-c", f"echo 1 > $RUNNER_FILES/m; exit {status}")
    Path("best.pt").symlink_to(MODEL)


class ByPath(Config):
    model: Path


class ByInput(Config):
    model: Input


@pytest.mark.parametrize(
    ("kind", "model"), [(ByPath, MODEL), (ByPath, "best.pt"), (ByInput, "best.pt")]
)
def test_a_plugins_path_or_a_link_keeps_the_run_that_it_leads_into(typed, kind, model):
    record = runner.run(Task("t", lambda settings, run: None, kind), {"model": model})
    assert record.status == "succeeded"
    assert "model/v0001 stays: t/v0001 came from it" in typed("prune", "--yes").stderr


def test_a_path_inside_a_shell_line_keeps_its_run(typed):
    assert typed("--", "sh", "-c", f"cat {MODEL} | cat").returncode == 0
    assert "not counted, from model/v0001" in typed("show", "sh/latest").stdout
    assert "model/v0001 stays: sh/v0001 came from it" in typed("prune", "--yes").stderr


def test_a_live_pipeline_keeps_what_its_later_steps_will_read(typed, write):
    flow = f"""
        steps:
          prune: {{command: runner prune --yes}}
          use: {{command: "true", deps: [{MODEL}, "${{step:prune}}"]}}
        """
    write({"flow.yaml": flow})
    run = Path(typed("flow.yaml").stdout.strip())
    assert (record_in(run)["status"], Path(MODEL).exists()) == ("succeeded", True)
    read = record_in(run / "steps/use")["inputs"]["runner.deps.0"]["runs"]
    assert "model/v0001" in [each["run"] for each in read]


def test_a_live_pipeline_keeps_a_step_that_it_has_reused(typed, write):
    flow = """
        steps:
          other: {command: "sh -c '{line}'", line: "true"}
          prep: {command: "touch {files}/{v}", v: a}
          use: {command: "cat ${step:prep}/files/a", deps: "${step:other}"}
        """
    write({"flow.yaml": flow})
    typed("flow.yaml", "until=prep")
    typed("flow.yaml", "until=prep", "prep.v=b")
    done = typed("flow.yaml", "jobs=2", "other.line=runner prune --yes")
    assert (done.returncode, record_in(done.stdout)["steps"]["prep"]["run"]) == (0, "touch/v0001")
