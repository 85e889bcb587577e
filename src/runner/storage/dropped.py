"""The list of a run's files that `prune --files` has deleted on purpose."""

import json
from collections.abc import Iterable
from pathlib import Path

import msgspec

from runner.storage.files import write_atomically

DROPPED = ".dropped.json"


def dropped_from(run: Path) -> list[str]:
    """Returns their paths in the run. One that has been put back isn't among them."""
    try:
        names = msgspec.convert(json.loads((run / DROPPED).read_bytes()), list[str])
    except (OSError, ValueError):
        return []
    return [name for name in names if not (run / name).exists()]


def record_dropped(run: Path, names: Iterable[str]) -> None:
    """Call it before the files go, so that a kill leaves none unexplained."""
    write_atomically(run / DROPPED, json.dumps(sorted({*dropped_from(run), *names})) + "\n")
