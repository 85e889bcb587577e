"""The code that runs and sweeps keep. Each version of a file lies on the disk once.

.code/CHECKSUM       a file, of which each run's `code/` has a hard link
"""

import os
from contextlib import suppress
from pathlib import Path

import xxhash

from runner.storage.directory import make_folder
from runner.storage.files import link_or_copy, replacing

CODE = "code"
STORE = ".code"


def keep(outputs: Path, file: Path, data: bytes, is_executable: bool) -> None:
    """Writes a read-only file, as a link to the same bytes in other runs where it can."""
    stored = outputs / STORE / (xxhash.xxh3_128_hexdigest(data) + ".x" * is_executable)
    file.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):
        if stored.read_bytes() == data:  # Someone may have forced an edit into a run's.
            link_or_copy(stored, file)
            return
    file.write_bytes(data)
    file.chmod(file.stat().st_mode & 0o444 | (0o111 if is_executable else 0))
    with suppress(OSError):
        make_folder(stored.parent)
        with replacing(stored) as draft:
            os.link(file, draft)


def tidy(outputs: Path) -> None:
    """Removes the files that no run has any more."""
    for file in (outputs / STORE).glob("*") if not (outputs / STORE).is_symlink() else ():
        with suppress(OSError):
            if file.is_file() and file.stat().st_nlink == 1:
                file.unlink()
