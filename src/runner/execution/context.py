"""What a running task is handed."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from runner.execution.done import Done
from runner.execution.mapping import Mapper
from runner.execution.outputs import OutputFiles
from runner.masking import mask
from runner.progress import ProgressUpdate, progress

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Run:
    """The run that a task's function is part of."""

    path: Path
    """The run's directory."""
    log: logging.Logger
    """Writes to `run.log`, and from INFO up to the terminal too."""
    device: str
    """Either "cpu" or "gpu"."""
    workers: int
    seed: int
    _outputs: OutputFiles
    _mapper: Mapper
    _secrets: Collection[str]

    @property
    def files(self) -> Path:
        """A folder for anything, such as checkpoints. It is kept however the run ends."""
        if not self._outputs.files.exists():
            self._outputs.make_files()
        return self._outputs.files

    def output(self, name: str) -> Path:
        """Returns where to write a declared output. It gets its final name when the task ends."""
        return self._outputs.stage(name)

    def map(
        self, function: Callable[..., T], units: Iterable[Any], /, **arguments: Any
    ) -> Iterator[Done[T]]:
        """Runs `function(unit, folder, **arguments)` for each unit in parallel; yields in order.

        A unit that an earlier run finished with the same code and arguments is linked, not run.
        One that raises is not yielded: the others finish, and the run fails at its end.
        """
        return self._mapper.map(function, units, arguments)

    def progress(
        self, label: str, total: float | None = None
    ) -> AbstractContextManager[ProgressUpdate]:
        """Shows a progress bar for work outside `map`. Call what it yields with the amount done."""
        return progress(label, total)

    def mask(self, text: str) -> str:
        """Returns `text` without credentials, fit to be written into an output."""
        return mask(text, self._secrets)
