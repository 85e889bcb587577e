"""Finds the LEAF files in an input, and whose each one is."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO

from runner import File, Refused

from .archives import Kind, Member, kind_of, open_member, zip_members
from .store import Split

NAMING = "a LEAF file is named like all_data_5_niid_0_keep_0_train_9.json"

_LEAF_NAME = re.compile(
    r"all_data_(\d{1,9})(?:_niid_\d+|_iid_\d+_\d+)?(?:_keep_\d+)?_(train|test)_\d+\.json",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class DataFile:
    """A file on its own, or a member of an archive."""

    file: File
    member: Member | None = None
    seek_points: File | None = None

    @property
    def name(self) -> PurePosixPath:
        # Some Windows tools write zip members with backslashes.
        return PurePosixPath((self.member or self.file).name.replace("\\", "/"))

    def open(self) -> AbstractContextManager[IO[bytes]]:
        if self.member is None:
            return self.file.open()
        return open_member(self.file, self.member, self.seek_points)

    def __str__(self) -> str:
        return f"{self.member.name} in {self.file}" if self.member else str(self.file)


def parse_name(name: str) -> tuple[Split, int] | None:
    """Returns the split and trainer that a file's name gives, if it is one of LEAF's."""
    if not (found := _LEAF_NAME.fullmatch(name)):
        return None
    return "train" if found[2].lower() == "train" else "test", int(found[1])


def list_files(files: Iterable[File]) -> tuple[list[DataFile], dict[File, Kind]]:
    """Returns the loose files and zips' members, and the tars, which take a pass to list."""
    sources: list[DataFile] = []
    tars: dict[File, Kind] = {}
    for file in files:
        if file.listed or parse_name(DataFile(file).name.name):
            sources.append(DataFile(file))
        elif (kind := kind_of(file)) is None:
            raise Refused(f"{file} is neither a LEAF file nor a .tar.gz, .tar or .zip; {NAMING}")
        elif kind == "zip":
            sources += (DataFile(file, member) for member in zip_members(file))
        else:
            tars[file] = kind
    return sources, tars


def leaf_files(sources: Iterable[DataFile]) -> dict[tuple[Split, int], DataFile]:
    """Returns the LEAF files by split and trainer: train before test, trainers rising."""
    found: dict[tuple[Split, int], DataFile] = {}
    for source in sources:
        if (key := parse_name(source.name.name)) is None:
            continue
        if key in found:
            raise ValueError(
                f"trainer {key[1]} has two {key[0]} files, {found[key]} and {source}; keep one"
            )
        found[key] = source
    if not found:
        raise ValueError(f"data.in holds no LEAF files; {NAMING}")
    return {key: found[key] for key in sorted(found, key=lambda key: (key[0] == "test", key[1]))}


def misnamed(sources: Sequence[DataFile]) -> Iterator[DataFile]:
    """Yields the JSON files that lie where LEAF files do, under another name."""
    for source in sources:
        name = source.name
        among_them = name.parent.name.lower() in ("train", "test")
        visible_json = name.suffix.lower() == ".json" and not name.name.startswith(".")
        if among_them and visible_json and parse_name(name.name) is None:
            yield source
