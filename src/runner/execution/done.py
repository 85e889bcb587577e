"""What `run.map` yields."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from runner.execution.outputs import OutputFiles
from runner.inputs.file import File
from runner.storage.checksums import Checksum

T = TypeVar("T")


@dataclass(frozen=True)
class Done(Generic[T]):
    """A finished unit."""

    unit: Any
    index: int
    """Its place among the units given, from 0."""
    value: T
    """What the function returned, rebuilt from JSON by its return annotation."""
    reused: bool
    folder: Path
    """The files that it wrote, read-only."""
    _files: dict[str, Checksum] = field(repr=False)
    _outputs: OutputFiles = field(repr=False)

    def link(self, name: str, destination: Path) -> None:
        """Makes one of its files part of an output, without copying it."""
        self._outputs.link(self.folder / name, self._files[name], destination)

    def file(self, name: str) -> File:
        """Returns one of its files, to read or to hand to a later `run.map`."""
        recorded = self._files[name]
        return File(str(self.folder / name), name, recorded.size, recorded.checksum)
