"""The stored layout: two arrays for each data file, and which writer and client has which rows."""

import json
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from numpy.typing import NDArray

FORMAT = 1
SIDE = 28
PIXELS = SIDE * SIDE
CLASSES = string.digits + string.ascii_uppercase + string.ascii_lowercase

Split = Literal["train", "test"]
SPLITS: tuple[Split, ...] = ("train", "test")
Scheme = Literal["writer", "iid", "dirichlet"]


class DataError(ValueError):
    """Says why a file's content can't be stored as FEMNIST."""


@dataclass(frozen=True)
class Part:
    """One trainer's share of one split. Its arrays hold the writers' rows in this order."""

    split: Split
    trainer: int
    writers: list[str]
    samples: list[int]

    def file(self, array: str) -> str:
        """Returns the name of the file that holds `x` or `y`."""
        return f"{self.split}-{self.trainer}-{array}.npy"

    def rows(self, writer: str) -> slice:
        position = self.writers.index(writer)
        start = sum(self.samples[:position])
        return slice(start, start + self.samples[position])


@dataclass(frozen=True)
class Partition:
    """Which client holds which samples."""

    scheme: Scheme
    clients: list[str]
    samples: dict[Split, list[int]]
    """How many each client has."""
    rows: dict[Split, NDArray[np.int64]]
    """One client's after another's, each rising. They count through all of a split's parts."""

    def save(self, folder: Path) -> None:
        index = {"partition": self.scheme, "clients": self.clients, "samples": self.samples}
        (folder / "index.json").write_text(json.dumps(index) + "\n")
        for split, rows in self.rows.items():
            np.save(folder / f"{split}.npy", rows)

    @classmethod
    def load(cls, folder: Path) -> "Partition":
        index = json.loads((folder / "index.json").read_bytes())
        rows = {split: np.load(folder / f"{split}.npy", mmap_mode="r") for split in SPLITS}
        return cls(index["partition"], index["clients"], index["samples"], rows)


def as_floats(pixels: NDArray[Any]) -> NDArray[np.float32]:
    """Returns stored pixels as the LEAF file had them, in a new array."""
    floats = pixels.astype(np.float32)
    if pixels.dtype == np.uint8:
        floats /= np.float32(255)
    return floats


def in_one_type(parts: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Returns the parts as they are if all are uint8, else all as float32."""
    if all(part.dtype == np.uint8 for part in parts):
        return list(parts)
    return [as_floats(part) for part in parts]


def write_header(stream: IO[bytes], rows: int, dtype: np.dtype[Any]) -> None:
    """Starts an .npy array of pixels, so that its rows needn't be joined in memory first."""
    header = {"descr": dtype.str, "fortran_order": False, "shape": (rows, PIXELS)}
    np.lib.format.write_array_header_1_0(stream, header)


def write_index(path: Path, parts: Iterable[Part]) -> None:
    path.write_text(json.dumps({"format": FORMAT, "parts": [vars(part) for part in parts]}) + "\n")


def read_index(path: Path) -> list[Part]:
    index = json.loads(path.read_bytes())
    if index["format"] > FORMAT:
        raise ValueError(f"{path} has format {index['format']}; upgrade runner to read it")
    return [Part(**part) for part in index["parts"]]
