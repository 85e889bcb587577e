"""Checksums of files, and `manifest.json`, which holds one for each output file of a run."""

import hashlib
import json
import os
import shutil
import stat
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
import xxhash

from runner.errors import Refused
from runner.storage.files import replacing, sync
from runner.storage.json_files import write_json
from runner.storage.stats import Stat, fields_of, has_changed


@dataclass(frozen=True, slots=True)
class Checksum:
    """A file's checksum, with what shows cheaply that the file hasn't been touched since."""

    checksum: str
    size: int
    inode: int
    mtime_ns: int

    @classmethod
    def known(cls, checksum: str, status: os.stat_result) -> "Checksum":
        return cls(checksum, status.st_size, status.st_ino, status.st_mtime_ns)

    def holds_for(self, status: os.stat_result) -> bool:
        """Says whether the file is untouched, so that its checksum needn't be taken again."""
        recorded = Stat(self.size, self.mtime_ns, self.inode)
        return not has_changed(recorded, Stat(*fields_of(status)))


def checksum_of(path: str | Path) -> str:
    with Path(path).open("rb") as stream:
        return "xxh3:" + hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()


def current_checksum(path: str | Path, status: os.stat_result, recorded: Checksum) -> str:
    """Returns the file's checksum now, and reads the file only if it may have changed."""
    return recorded.checksum if recorded.holds_for(status) else checksum_of(path)


def seal(path: Path) -> Checksum:
    """Syncs a finished file to the disk, makes it read-only and returns its checksum."""
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode) or (status.st_nlink > 1 and status.st_mode & 0o222):
        # Its other name is someone else's, who may change it and wouldn't want it read-only.
        with replacing(path) as draft:
            shutil.copyfile(path, draft)
    sync(path)
    path.chmod(path.stat().st_mode & 0o555)
    return Checksum.known(checksum_of(path), path.stat())


def keep_own_links(files: Iterable[Path]) -> None:
    """Makes read-only each file whose every name is among these, so that `seal` needn't copy it."""
    names: Counter[int] = Counter()
    for file in files:
        if stat.S_ISREG((status := file.lstat()).st_mode) and status.st_nlink > 1:
            names[status.st_ino] += 1
            if names[status.st_ino] == status.st_nlink and status.st_mode & 0o222:
                file.chmod(status.st_mode & 0o555)


def combined(files: Mapping[str, Checksum]) -> str:
    """Returns one checksum for a folder, from its files' names and checksums."""
    listing = json.dumps(sorted((name, file.checksum) for name, file in files.items()))
    return "xxh3:" + xxhash.xxh3_128_hexdigest(listing.encode())


def write_manifest(run: Path, files: Mapping[str, Checksum]) -> None:
    write_json(run / "manifest.json", files)


def read_manifest(run: Path) -> dict[str, Checksum]:
    """Returns each file's checksum by its path; none for a run that never got to its end."""
    file = run / "manifest.json"
    try:
        return msgspec.convert(json.loads(file.read_bytes()), dict[str, Checksum])
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise Refused(f"{file} is damaged: {error}") from None
