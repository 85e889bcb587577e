"""Types what the README and the tutorial say to type."""

import os
import re
import site
import subprocess
import venv
from pathlib import Path

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow
EXAMPLE = ROOT / "examples" / "word_count"


def blocks(page):
    """Each fenced block's language and code, with the paragraph before it."""
    text = (ROOT / page).read_text()
    pattern = r"((?:[^\n]+\n)*)\n```(\w+)\n(.*?)```"
    return [(kind, code, before) for before, kind, code in re.findall(pattern, text, re.DOTALL)]


@pytest.fixture
def shell(tmp_path):
    """A shell in an environment that has all of ours, and takes installs without the network."""
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "ours.pth").write_text(
        f"import site; site.addsitedir({site.getsitepackages()[0]!r})"
    )
    for name in ("pip", "pytest", "runner"):
        (script := home / "bin" / name).write_text(f'#!/bin/sh\nexec python -P -m {name} "$@"')
        script.chmod(0o755)
    # pip reads this variable the other way round from its name.
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    variables = os.environ | offline | {"PATH": f"{home}/bin:{os.environ['PATH']}"}

    def run(code):
        command = ["bash", "-ec", code]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    return run


@pytest.mark.timeout(400)
def test_the_tutorial_builds_the_example(shell, tmp_path):
    printed = ""
    for kind, code, before in blocks("docs/plugins.md"):
        if kind == "sh":
            printed += shell(code)
        elif name := re.search(r"Save this as\s`(.+)`", before):
            (tmp_path / name[1]).write_text(code)
        else:
            assert any(code in file.read_text() for file in EXAMPLE.glob("src/*/*.py"))
    assert '"run": "word_count/v0007", "status": "succeeded"' in printed
    assert "2 passed" in printed
    for file in [EXAMPLE / "pyproject.toml", *EXAMPLE.glob("src/*/*.py")]:
        assert (tmp_path / "word_count" / file.relative_to(EXAMPLE)).read_text() == file.read_text()


@pytest.mark.timeout(400)
def test_the_readme_commands_work(shell, tmp_path):
    install, *others = (code for kind, code, _ in blocks("README.md") if kind == "sh")
    # `make demo` installs and then runs `runner demo`; `make test` is what is running now.
    assert re.findall(r"^make (\w+)", install, re.MULTILINE) == ["demo", "test"]
    runs = [Path(line) for line in shell("runner demo").splitlines()]
    tasks = {"cv_augment", "femnist_reader", "serving_bench", "serving_check", "wds_resize"}
    assert {run.parent.name for run in runs} == {*tasks, "flow", "sweeps"}
    assert (runs[-1] / "report.html").is_file()
    for code in others:
        assert shell(code)
