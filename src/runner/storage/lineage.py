"""How runs refer to each other: the runs that one came from, a pipeline's steps, and tags."""

from collections.abc import Iterable
from pathlib import Path

from runner.errors import Refused
from runner.storage.directory import tags_in
from runner.storage.record import Record


def sources_of(record: Record, with_baseline: bool = True) -> list[str]:
    """Returns the names of the runs that `record` read, resumed, or has as its steps."""
    inputs = [
        each
        for key, each in record.inputs.items()
        if with_baseline or key not in ("baseline", "runner.baseline")
    ]
    names = [source["run"] for each in inputs for source in each["runs"]]
    return list(dict.fromkeys(filter(None, [*names, record.resumed_from, *steps_of(record)])))


def steps_of(record: Record) -> list[str]:
    """Returns the names of the runs of a pipeline's steps."""
    return [step["run"] for step in record.steps.values() if step["run"]]


def load_sibling(directory: Path, name: str) -> Record:
    """Returns the run `name` from the outputs root of a run's or a sweep's directory."""
    if not (path := directory.parent.parent / name).exists():
        raise Refused(f"the run {name} is gone")
    return Record.load(path)


def tags_of(records: Iterable[Record]) -> dict[Path, list[str]]:
    """Returns the tags in these runs' folders, by the path of the run that has them."""
    tags: dict[Path, list[str]] = {}
    for folder in {record.path.parent for record in records}:
        for name, version in tags_in(folder).items():
            tags.setdefault(folder / version, []).append(name)
    return tags
