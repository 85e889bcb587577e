"""`zip://photos.zip`: the members of a local zip file, as if it were a folder."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from runner import Failed, File, Refused


def find_files(specs: Sequence[str]) -> Iterator[File]:
    for spec in specs:
        path = Path(spec.removeprefix("zip://")).absolute()  # A worker may start elsewhere.
        try:
            members = _archive(path).infolist()
        except (OSError, BadZipFile) as error:
            raise Refused(f"can't read {spec}: {error}") from None
        for member in members:
            if not member.is_dir():
                name = member.filename
                yield File(f"zip://{path}!/{name}", name, member.file_size, _stamp(member), True)


def open_file(file: File) -> IO[bytes]:
    path, _, name = file.location.removeprefix("zip://").partition("!/")
    archive = _archive(Path(path))
    # Or the new bytes would be stored as the result for the old stamp.
    if _stamp(archive.getinfo(name)) != file.stamp:
        raise Failed(f"{file} changed during the run; run the command again")
    return archive.open(name)


def _stamp(member: ZipInfo) -> str:
    """Work on a file is reused for as long as its stamp stays the same."""
    return f"crc32:{member.CRC:08x}"


def _archive(path: Path) -> ZipFile:
    return _opened(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _opened(path: Path, _modified: int) -> ZipFile:
    """Opening a zip reads its whole directory, which is too slow to do for each member."""
    return ZipFile(path)
