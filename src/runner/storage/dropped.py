"""The list of a run's files that `prune --files` has deleted on purpose."""

from collections.abc import Iterable
from pathlib import Path

from runner.storage.json_files import read_json, write_json

DROPPED = ".dropped.json"


def dropped_from(run: Path) -> list[str]:
    """Returns their paths in the run. One that has been put back isn't among them."""
    names = read_json(run / DROPPED, list[str]) or []
    return [name for name in names if not (run / name).exists()]


def record_dropped(run: Path, names: Iterable[str]) -> None:
    """Call it before the files go, so that a kill leaves none unexplained."""
    write_json(run / DROPPED, sorted({*dropped_from(run), *names}))
