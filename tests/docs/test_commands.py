"""Types what the README, the tutorial and the guides say to type."""

import os
import re
import signal
import site
import subprocess
import venv
from pathlib import Path

import pytest
import requests
from PIL import Image

from runner_tasks.imaging.scenes import draw_class_folders
from tests.support import ROOT
from tests.support.clusters import free_ports
from tests.support.manual import blocks, follow, save_files, text_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]
EXAMPLE = ROOT / "examples" / "word_count"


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
    variables["RUNNER_QUEUE"] = str(tmp_path / "queue")
    options = {"cwd": tmp_path, "env": variables, "text": True, "stdin": subprocess.DEVNULL}
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    def type_in(code, status=0):
        if code == "runner ui":
            with subprocess.Popen(code.split(), **options) as server:
                return open_and_interrupt(server)
        done = subprocess.run(["bash", "-ec", code], **options)
        assert done.returncode == status, f"{code}\n{done.stdout}"
        return done.stdout

    return type_in


def open_and_interrupt(server):
    try:
        address = next(line for line in server.stdout if line.startswith("http://"))
        assert "<html" in requests.get(address.strip(), timeout=60).text
        return address
    finally:
        server.send_signal(signal.SIGINT)


def test_the_readme_shows_what_its_example_prints(shell, tmp_path):
    save_files(text_of("docs/tutorial.md"), tmp_path)
    follow(text_of("README.md"), tmp_path, shell)


def test_the_readmes_demo_runs_every_task(shell):
    # `make demo` installs and then runs `runner demo`; `make test` is what is running now.
    assert re.findall(r"^make (\w+)", text_of("README.md"), re.MULTILINE) == ["demo", "test"]
    runs = [Path(line) for line in shell("runner demo 2>/dev/null").splitlines()]
    tasks = {"cv_augment", "femnist_reader", "serving_bench", "serving_check", "wds_resize"}
    assert {run.parent.name for run in runs} == {*tasks, "flow", "sweeps"}
    assert (runs[-1] / "report.html").is_file()


def test_the_tutorial_goes_as_written(shell, tmp_path):
    try:
        follow(text_of("docs/tutorial.md"), tmp_path, shell)
    finally:
        shell("runner stop fit/v0005 || true")


def test_the_guide_to_datasets_finds_a_leak_and_drops_it(shell, tmp_path):
    draw_class_folders(tmp_path / "photos/train", each=3)
    for folder in sorted((tmp_path / "photos/train").iterdir()):
        first, second, _ = sorted(folder.glob("0*.jpg"))
        (held_out := tmp_path / "photos/val" / folder.name).mkdir(parents=True)
        first.rename(held_out / first.name)
    Image.open(second).save(held_out / "again.jpg", quality=50)
    trained = len([*tmp_path.glob("photos/train/*/0*.jpg")])

    follow(text_of("docs/guides/dataset.md"), tmp_path, shell)
    assert f"{trained - 1} samples" in (tmp_path / "outputs/count/latest/run.log").read_text()


def test_the_guide_to_a_release_catches_a_changed_model(shell, tmp_path):
    (port,) = free_ports(1)
    follow(text_of("docs/guides/model-server.md").replace("8000", str(port)), tmp_path, shell)


def test_the_guide_to_plugins_builds_the_example(shell, tmp_path):
    printed = ""
    for kind, code, name in blocks(text_of("docs/guides/plugin.md")):
        if kind == "sh":
            printed += shell(code)
        elif name:
            (tmp_path / name).write_text(code)
        else:
            assert any(code in file.read_text() for file in EXAMPLE.glob("src/*/*.py"))
    assert '"run": "word_count/v0007", "status": "succeeded"' in printed
    assert "2 passed" in printed
    for file in [EXAMPLE / "pyproject.toml", *EXAMPLE.glob("src/*/*.py")]:
        assert (tmp_path / "word_count" / file.relative_to(EXAMPLE)).read_text() == file.read_text()
