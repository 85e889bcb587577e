"""A run's files. Declared outputs are written in scratch space, then moved into place."""

import os
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from runner.errors import nearest
from runner.storage.checksums import (
    Checksum,
    checksum_of,
    combined,
    keep_own_links,
    seal,
    write_manifest,
)
from runner.storage.files import files_in, link_or_copy, make_links_movable
from runner.storage.record import RecordedOutput
from runner.storage.scratch import PARTIAL, keep_unfinished, staging_of
from runner.task.outputs import Output


class OutputFiles:
    def __init__(self, run: Path, declared: Mapping[str, Output]) -> None:
        self._run = run
        self._declared = declared
        self._staging = staging_of(run)
        self._summed: dict[int, Checksum] = {}
        self.files = run / self._undeclared("files")
        self.make_files: Callable[[], object] = partial(self.files.mkdir, exist_ok=True)

    def free_name(self, name: str) -> str:
        """Returns one of runner's file names, or `runner.NAME` where the task uses that name."""
        return f"runner.{name}" if os.path.lexists(self._run / name) else self._undeclared(name)

    def stage(self, name: str) -> Path:
        if name not in self._declared:
            advice = nearest(name, self._declared, "add it to the Task's outputs")
            raise KeyError(f"the task declares no output {name!r}; {advice}")
        output = self._declared[name]
        path = self._staging / output.path
        (path if output.path.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        return path

    def link(self, source: Path, checksum: Checksum, destination: Path) -> None:
        """Makes a unit's file part of an output. It is whole, so gets its final name at once."""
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
        if not self._staging.exists():
            return
        links = make_links_movable(self._staging)
        # A link to a file becomes a copy here, so nothing may move before all are sealed.
        for file in (files := files_in(self._staging)):
            self._checksum(file)
        for folder, _, _ in os.walk(self._staging):
            (self._run / Path(folder).relative_to(self._staging)).mkdir(exist_ok=True)
        start = len(str(self._staging))
        for staged in {*files, *links}:
            staged.replace(f"{self._run}{str(staged)[start:]}")

    def keep_partial(self) -> str | None:
        """Moves what the task left unfinished into a folder of its own, and returns its name."""
        keep_unfinished(self._run, folder := self._run / self.free_name(PARTIAL))
        return folder.name if folder.exists() else None

    def missing(self) -> list[str]:
        return [
            output.path
            for output in self._declared.values()
            if not output.optional and not (self._run / output.path).exists()
        ]

    def record(self, others: Iterable[str]) -> dict[str, RecordedOutput]:
        """Sums the outputs and `files/`, and writes the manifest, which lists `others` too."""
        recorded: dict[str, RecordedOutput] = {}
        manifest: dict[str, Checksum] = {}
        free_key = "runner.files" if "files" in self._declared else "files"
        free = Output(f"{self.files.name}/", "What the code saved.", optional=True)
        for name, output in {**self._declared, free_key: free}.items():
            path = self._run / output.path
            if output.optional:
                with suppress(OSError):
                    path.rmdir()  # a folder that was asked for and stayed empty
            if path.exists():
                manifest |= (files := self._checksums(path))
                recorded[name] = RecordedOutput(
                    path=output.path,
                    description=output.description,
                    files=len(files),
                    size=sum(file.size for file in files.values()),
                    checksum=combined(files) if path.is_dir() else self._checksum(path).checksum,
                    show=[
                        {"view": type(v).__name__, **msgspec.to_builtins(v)} for v in output.show
                    ],
                )
        for other in others:
            manifest |= self._checksums(self._run / other)
        write_manifest(self._run, manifest)
        return recorded

    def _undeclared(self, name: str) -> str:
        taken = any(Path(output.path).parts[0] == name for output in self._declared.values())
        return f"runner.{name}" if taken else name

    def _checksums(self, path: Path) -> dict[str, Checksum]:
        start = len(str(self._run)) + 1
        keep_own_links(files := files_in(path))
        return {str(file)[start:]: self._checksum(file) for file in files}

    def _checksum(self, file: Path) -> Checksum:
        status = file.lstat()
        if stat.S_ISLNK(status.st_mode) and file.is_relative_to(self.files):
            return Checksum.known(checksum_of(file), file.stat())  # such as `last.ckpt`
        known = self._summed.get(status.st_ino)
        if known is None or not known.holds_for(status):
            known = seal(file)
            self._summed[known.inode] = known
        return known
