"""For testing plugins. Give pytest `-p runner.testing` for the fixture."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import pytest

from runner.kit.conformance import check_task
from runner.storage.record import Record
from runner.targets import run
from runner.task.declaration import Task

__all__ = ["check_task", "run_task"]


class RunTask(Protocol):
    def __call__(self, task: str | Task, settings: Mapping[str, Any] | None = None) -> Record: ...


@pytest.fixture
def run_task(tmp_path: Path) -> RunTask:
    """Like `runner.run`, with the outputs in the test's temporary folder."""

    def run_here(task: str | Task, settings: Mapping[str, Any] | None = None) -> Record:
        return run(task, {"outputs": tmp_path / "outputs", **(settings or {})})

    return run_here
