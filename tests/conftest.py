import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

pytest_plugins = ["runner.testing"]


class Cli:
    """The `runner` command, in a folder of its own."""

    def __init__(self, cwd):
        self.cwd = cwd
        self.started = []

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        command = [Path(sys.executable).with_name("runner"), *map(str, arguments)]
        options = {"cwd": self.cwd, "text": True, **pipes, **options}
        self.started.append(subprocess.Popen(command, **options))
        return self.started[-1]

    def __call__(self, *arguments, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate(timeout=150)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@pytest.fixture
def cli(tmp_path):
    cli = Cli(tmp_path)
    yield cli
    for process in cli.started:
        with process:
            process.kill()


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the test data in ../shared/data")
    return folder


@pytest.fixture
def add_to_path(monkeypatch):
    """Makes a folder's packages and plugins visible, here and in child processes."""

    def add(folder):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    return add


@pytest.fixture
def toys(add_to_path):
    add_to_path(ROOT / "tests" / "toys")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def own_outputs(monkeypatch):
    monkeypatch.delenv("RUNNER_OUTPUTS", raising=False)
    monkeypatch.delenv("RUNNER_REMOTE", raising=False)
    # Or this checkout's uncommitted changes would be in each run's code.diff.
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(ROOT))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"cli", "typed", "run_task"} & {*item.fixturenames}:
            item.add_marker("slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything but a GPU, so any other skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI") and "GPU" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
