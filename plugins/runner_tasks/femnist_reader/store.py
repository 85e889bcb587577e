"""The stored layout: two arrays for each LEAF file, and an index of whose rows are whose."""

import json
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

FORMAT = 1
SIDE = 28
PIXELS = SIDE * SIDE
CLASSES = string.digits + string.ascii_uppercase + string.ascii_lowercase

Split = Literal["train", "test"]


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


def write_rows(path: Path, blocks: Sequence[NDArray[Any]]) -> None:
    """Saves blocks of one type as one .npy array, without joining them in memory."""
    header = np.lib.format.header_data_from_array_1_0(blocks[0])
    header["shape"] = (sum(map(len, blocks)), *blocks[0].shape[1:])
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.writelines(block.data for block in blocks)


def write_index(path: Path, parts: Iterable[Part]) -> None:
    path.write_text(json.dumps({"format": FORMAT, "parts": [vars(part) for part in parts]}) + "\n")


def read_index(path: Path) -> list[Part]:
    index = json.loads(path.read_bytes())
    if index["format"] > FORMAT:
        raise ValueError(f"{path} has format {index['format']}; upgrade runner to read it")
    return [Part(**part) for part in index["parts"]]
