"""The JSON files that lie beside the record of a run or a sweep."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from runner.storage.files import write_atomically

T = TypeVar("T")


def read_json(file: Path, kind: type[T]) -> T | None:
    """Returns None for a file that is missing, damaged or of another kind."""
    with suppress(OSError, ValueError):
        return msgspec.convert(json.loads(file.read_bytes()), kind)
    return None


def write_json(file: Path, value: object) -> None:
    write_atomically(file, json.dumps(msgspec.to_builtins(value)) + "\n")
