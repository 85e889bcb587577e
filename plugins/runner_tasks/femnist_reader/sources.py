"""Finds the data files in an input, and each one's split and trainer."""

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import count
from pathlib import PurePosixPath
from typing import IO, Literal

from runner import File, Refused

from .archives import Kind, Member, kind_of, open_member, zip_members
from .store import SPLITS, Split

Format = Literal["json", "parquet"]

_LEAF_NAME = re.compile(
    r"all_data_(\d{1,9})(?:_niid_\d+|_iid_\d+_\d+)?(?:_keep_\d+)?_(train|test)_\d+\.json",
    re.IGNORECASE,
)
# As in `train_3`, `mytest` and `femnistTrain`, but not `latest`.
_SPLIT_WORD = re.compile(r"(?i:(?<![a-z])|(?<=my)|(?<=nist))(?i:train|test)|Train|Test")
_LEAF_KEY = re.compile(rb'"(users|num_samples|user_data|hierarchies)"\s*:\s*[\[{]')
_HEAD_BYTES = 64 << 10
_EXPECTED = "a LEAF file is JSON in UTF-8 with the keys users, num_samples and user_data"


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

    def format(self) -> Format | None:
        """Tells the format by the first bytes, unless LEAF's own naming vouches for the file."""
        if parse_name(self.name.name):
            return "json"
        if self.file.path is None:
            return None
        with self.open() as stream:
            head = stream.read(_HEAD_BYTES)
        if head.startswith(b"PAR1"):
            return "parquet"
        return "json" if _LEAF_KEY.search(head) else None

    def stated_split(self) -> Split | None:
        """Returns the split that the file's name gives, or else its nearest folder's."""
        words = {word.lower() for word in _SPLIT_WORD.findall(self.name.name)}
        if len(words) == 1:
            return "train" if "train" in words else "test"
        folders = [*reversed(self.name.parent.parts)]
        if self.member is None:
            folders.append(PurePosixPath(self.file.location).parent.name)
        named = (folder.lower().removesuffix("ing") for folder in folders)
        return next((split for folder in named for split in SPLITS if split == folder), None)

    def __str__(self) -> str:
        return f"{self.member.name} in {self.file}" if self.member else str(self.file)


@dataclass
class Selection:
    """The files to convert, and what the user should know about the others."""

    files: dict[tuple[Split, int], DataFile] = field(default_factory=dict)
    """By split and trainer: train before test, trainers rising."""
    warnings: list[str] = field(default_factory=list)


def parse_name(name: str) -> tuple[Split, int] | None:
    """Returns the split and trainer that a file's name gives, if LEAF itself named it."""
    if not (found := _LEAF_NAME.fullmatch(name)):
        return None
    return "train" if found[2].lower() == "train" else "test", int(found[1])


def list_files(files: Iterable[File]) -> tuple[list[DataFile], dict[File, Kind]]:
    """Returns the loose files and zips' members, and the tars, which take a pass to list."""
    found: list[DataFile] = []
    tars: dict[File, Kind] = {}
    for file in files:
        kind = None if file.listed else kind_of(file)
        if kind == "zip":
            found += (DataFile(file, member) for member in zip_members(file))
        elif kind:
            tars[file] = kind
        elif file.listed or DataFile(file).format():
            found.append(DataFile(file))
        else:
            raise Refused(
                f"{file} is neither a LEAF file nor Parquet, a .tar.gz, .tar or .zip; {_EXPECTED}"
            )
    return found, tars


def select(files: Iterable[DataFile]) -> Selection:
    """Picks the data among `files`. Raises ValueError if there is none, or two files clash."""
    selection = Selection()
    formats = dict(_recognise(files, selection.warnings))
    if not formats:
        raise ValueError(f"data.in holds no LEAF files and no Parquet; {_EXPECTED}")
    trainers: dict[str, int] = {}
    for split in SPLITS:
        own = [file for file in formats if (file.stated_split() or "train") == split]
        own = _final_versions(sorted(own, key=_natural_order), formats, selection.warnings)
        numbered = _number(own, formats, trainers, split)
        selection.files |= {(split, trainer): numbered[trainer] for trainer in sorted(numbered)}
        trainers = {_pairing_key(file): trainer for trainer, file in numbered.items()}
    unstated = [file for file in selection.files.values() if not file.stated_split()]
    if len(unstated) < len(selection.files):
        selection.warnings += (
            f"{file} is read as training data: neither its name nor its folder says train or test"
            for file in unstated
        )
    return selection


def _recognise(files: Iterable[DataFile], warnings: list[str]) -> Iterator[tuple[DataFile, Format]]:
    for file in files:
        named = not (file.file.listed or file.member)
        likely = file.name.suffix.lower() in (".json", ".parquet") and file.name.name[0] != "."
        if (named or likely) and (found := file.format()):
            yield file, found
        elif likely and file.stated_split():
            warnings.append(f"left out {file}: {_EXPECTED}")


def _final_versions(
    files: list[DataFile], formats: dict[DataFile, Format], warnings: list[str]
) -> list[DataFile]:
    """Leaves out what would repeat samples, such as the steps that LEAF keeps beside its result."""

    def rank(file: DataFile) -> int:
        if parse_name(file.name.name):
            return 0
        if file.name.name.lower().startswith("all_data") and not file.stated_split():
            return 3  # not yet split, so it holds the test samples too
        return 1 if formats[file] == "json" else 2

    best = min(map(rank, files), default=0)
    kept = [file for file in files if rank(file) == best]
    if others := [file for file in files if rank(file) != best]:
        more = f" and {len(others) - 1:,} more" if others[1:] else ""
        warnings.append(
            f"left out {others[0]}{more}, which may repeat the samples of files like {kept[0]}; "
            "to read it, give it as data.in on its own"
        )
    return kept


def _number(
    files: list[DataFile], formats: dict[DataFile, Format], paired: dict[str, int], split: Split
) -> dict[int, DataFile]:
    """Gives each file the number in its name, else its train file's, else the lowest free one."""
    numbered: dict[int, DataFile] = {}
    rest = []
    for file in files:
        digits = re.search(r"\d{1,9}", file.name.stem) if formats[file] == "json" else None
        trainer = int(digits[0]) if digits else paired.get(_pairing_key(file))
        if trainer is None:
            rest.append(file)
        elif numbered.setdefault(trainer, file) != file:
            raise ValueError(
                f"trainer {trainer} has two {split} files, {numbered[trainer]} and {file}; "
                "keep one, or change the first number in its name"
            )
    free = (trainer for trainer in count() if trainer not in numbered)
    return numbered | dict(zip(free, rest, strict=False))


def _pairing_key(file: DataFile) -> str:
    """Returns what a trainer's train and test files have in common."""
    return _SPLIT_WORD.sub("", f"{file.file.location}/{file.member.name if file.member else ''}")


def _natural_order(file: DataFile) -> list[str]:
    pieces = re.split(r"(\d+)", str(file).lower())
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in pieces]
