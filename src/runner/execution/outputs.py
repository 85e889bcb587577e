"""A run's declared outputs: written in scratch space, then moved into place and summed."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from runner.errors import nearest
from runner.storage.checksums import Checksum, combined, seal, write_manifest
from runner.storage.directory import scratch_of
from runner.storage.files import files_in, link_or_copy
from runner.storage.record import RecordedOutput
from runner.task.outputs import Output


class OutputFiles:
    def __init__(self, run: Path, declared: Mapping[str, Output]) -> None:
        self._run = run
        self._declared = declared
        self._staging = scratch_of(run) / "outputs"
        self._summed: dict[int, Checksum] = {}

    def stage(self, name: str) -> Path:
        if name not in self._declared:
            advice = nearest(name, self._declared, "add it to the Task's outputs")
            raise KeyError(f"the task declares no output {name!r}; {advice}")
        output = self._declared[name]
        path = self._staging / output.path
        (path if output.path.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        return path

    def link(self, source: Path, checksum: Checksum, destination: Path) -> None:
        """A unit's file is already whole, so it gets its final name at once."""
        self._summed[checksum.inode] = checksum
        inside = str(destination).removeprefix(f"{self._staging}/")
        for path in {destination, self._run / inside}:
            try:
                link_or_copy(source, path)
            except FileNotFoundError:
                path.parent.mkdir(parents=True, exist_ok=True)
                link_or_copy(source, path)

    def publish(self) -> None:
        """Gives everything that the task wrote its final name."""
        for folder, _, names in os.walk(self._staging):
            final = self._run / Path(folder).relative_to(self._staging)
            final.mkdir(exist_ok=True)
            for name in names:
                self._checksum(staged := Path(folder, name))
                staged.replace(final / name)

    def missing(self) -> list[str]:
        return [
            output.path
            for output in self._declared.values()
            if not output.optional and not (self._run / output.path).exists()
        ]

    def record(self) -> dict[str, RecordedOutput]:
        """Sums what is in place, and writes the manifest."""
        recorded: dict[str, RecordedOutput] = {}
        manifest: dict[str, Checksum] = {}
        for name, output in self._declared.items():
            path = self._run / output.path
            if output.optional:
                with suppress(OSError):
                    path.rmdir()  # a folder that was asked for and stayed empty
            if not path.exists():
                continue
            start = len(str(self._run)) + 1
            files = {str(file)[start:]: self._checksum(file) for file in files_in(path)}
            manifest |= files
            recorded[name] = RecordedOutput(
                path=output.path,
                description=output.description,
                files=len(files),
                size=sum(file.size for file in files.values()),
                checksum=combined(files) if path.is_dir() else self._checksum(path).checksum,
                show=[{"view": type(v).__name__, **msgspec.to_builtins(v)} for v in output.show],
            )
        write_manifest(self._run, manifest)
        return recorded

    def _checksum(self, file: Path) -> Checksum:
        status = file.lstat()
        known = self._summed.get(status.st_ino)
        if known is None or Checksum.known(known.checksum, status) != known:
            known = seal(file)
            self._summed[known.inode] = known
        return known
