"""What a resumed run takes from the one before it: a copy of its files, and its curves."""

import json
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from runner.storage.columns import numbered_rows
from runner.storage.files import files_in, replacing
from runner.storage.record import Record
from runner.storage.stats import Stat, has_changed, stat_of


class Inheritance:
    def __init__(self, earlier: Record, folder: Path) -> None:
        """Copies the files into `folder`. Links would let the new run change the earlier one."""
        self._earlier = earlier
        self._copies: dict[int, Path] = {}
        self._sources: dict[int | None, tuple[Path, Stat]] = {}
        self.curves_bytes = 0
        """How much of the new run's curves the earlier runs logged."""
        for source in (earlier.path / "runner.files", earlier.path / "files"):
            if source.is_dir():
                shutil.copytree(source, folder, True, None, self._copy, dirs_exist_ok=True)
                for link in filter(Path.is_symlink, list(folder.rglob("*"))):
                    if (target := link.readlink()).is_relative_to(source):
                        link.unlink()
                        link.symlink_to(folder / target.relative_to(source))
                break
        self.names = {str(file.relative_to(folder)) for file in files_in(folder)}

    def copy_curves(self, destination: Path) -> None:
        earlier = self._earlier
        if earlier.curves and (earlier.path / earlier.curves).is_file():
            shutil.copyfile(earlier.path / earlier.curves, destination)
            if earlier.inherited_bytes and not earlier.ended:
                drop_superseded(destination, earlier.inherited_bytes)
            with destination.open("ab+") as stream:
                stream.seek(max(0, stream.tell() - 1))
                stream.write(b"" if stream.read(1) in (b"", b"\n") else b"\n")
                self.curves_bytes = stream.tell()

    def share_unchanged(self, files: Path) -> None:
        """Makes each copy that the run left alone another name for the earlier run's file."""
        found = [(file, stat_of(file)) for file in files_in(files) if not file.is_symlink()]
        for file, now in found:
            source, copied = self._sources.get(now and now.inode, (file, None))
            original = copied and copied._replace(inode=None)
            if not (has_changed(copied, now) or has_changed(original, stat_of(source))):
                with suppress(OSError), replacing(file) as draft:
                    source.chmod(source.stat().st_mode & 0o555)  # A killed run's are writable.
                    os.link(source, draft)

    def _copy(self, source: str, destination: str) -> None:
        status = os.stat(source)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):
            return  # a socket or a pipe
        if first := self._copies.get(status.st_ino):
            os.link(first, destination)
            return
        shutil.copy2(source, destination)
        self._copies[status.st_ino] = copy = Path(destination)
        copy.chmod(status.st_mode | stat.S_IWUSR)
        if (copied := stat_of(copy)) and (status.st_nlink == 1 or not status.st_mode & 0o222):
            self._sources[copied.inode] = Path(source), copied._replace(ctime_ns=None)


def drop_superseded(curves: Path, inherited_bytes: int) -> None:
    """Drops the inherited points that lie after the step to which the resumed run went back.

    Names may count different steps, such as batches and epochs. So one that was logged again is cut
    at its own first new step, and any other at the line where the last of those is cut.
    """
    first_steps: dict[str, float] = {}
    for _, row in numbered_rows(curves, inherited_bytes):
        if (step := row.pop("step", None)) is not None:
            first_steps |= dict.fromkeys(row.keys() - first_steps.keys(), step)
    cuts: dict[str, int] = {}
    for offset, row in numbered_rows(curves, 0, inherited_bytes):
        for name in row.keys() & first_steps.keys() - cuts.keys():
            if (step := row.get("step")) is not None and step >= first_steps[name]:
                cuts[name] = offset
    if not cuts:
        return
    last_cut, first_cut = max(cuts.values()), min(cuts.values())
    with replacing(curves) as draft, draft.open("wb") as kept, curves.open("rb") as stream:
        while stream.tell() < first_cut:
            kept.write(stream.read(min(first_cut - stream.tell(), 1 << 20)))
        for offset, row in numbered_rows(curves, first_cut, inherited_bytes):
            limits = {name: inherited_bytes if name in first_steps else last_cut for name in row}
            names = [name for name in row if offset < cuts.get(name, limits[name])]
            if {*names} - {"step"}:
                line = {name: row[name] for name in row if name in names or name == "step"}
                kept.write(f"{json.dumps(line)}\n".encode())
        stream.seek(inherited_bytes)
        shutil.copyfileobj(stream, kept)
