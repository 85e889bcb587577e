"""Checks a run's files against the checksums that it recorded."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runner.errors import Refused
from runner.storage.checksums import Checksum, checksum_of, combined, read_manifest
from runner.storage.dropped import dropped_from
from runner.storage.files import files_in
from runner.storage.pulled import files_not_pulled
from runner.storage.record import Record
from runner.storage.store import Store


def verify(record: Record, within: tuple[Path, ...] = ()) -> tuple[int, list[str]]:
    """Returns the number of output files and the problems found, a pipeline's steps included."""
    files = sum(output["files"] for output in record.outputs.values())
    files -= len(dropped_from(record.path)) if files else 0
    problems = list(_own_problems(record))
    for name, step in record.steps.items():
        if step["run"] is None:
            continue
        try:
            run = Store.holding(record.path).recorded(step["run"])
        except Refused as refusal:
            problems.append(f"step {name}: {refusal}")
            continue
        if (record.path / "steps" / name).resolve() != run.path:
            problems.append(f"steps/{name} doesn't lead to {run.name}")
        if run.path not in within:
            count, found = verify(run, (*within, record.path))
            files += count
            problems += [f"step {name} ({run.name}): {problem}" for problem in found]
    return files, problems


def _own_problems(record: Record) -> Iterator[str]:
    """Reads every byte, since a size and a time can stay the same when a disk fails."""
    if advice := files_not_pulled(record.path):
        yield advice
        return
    if record.ended is None:
        yield "the run never got to its end, so it has no checksums"
        return
    try:
        manifest = read_manifest(record.path)
    except Refused as refusal:
        yield str(refusal)
        return
    for output in record.outputs.values():
        path = output["path"].rstrip("/")
        files = {name: each for name, each in manifest.items() if f"{name}/".startswith(f"{path}/")}
        checksum = files[path].checksum if path in files else combined(files)
        if checksum != output["checksum"]:
            yield f"manifest.json and run.json disagree about {output['path']}"
        for file in files_in(record.path / path):
            if (name := str(file.relative_to(record.path))) not in files:
                yield f"{name} was added"
    dropped = set(dropped_from(record.path))
    kept = [name for name in manifest if name not in dropped]
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda name: _problem(record.path, name, manifest[name]), kept)
        yield from filter(None, found)


def _problem(run: Path, name: str, recorded: Checksum) -> str | None:
    try:
        return None if checksum_of(run / name) == recorded.checksum else f"{name} has changed"
    except FileNotFoundError:
        return f"{name} is missing"
    except OSError as error:
        return f"{name} can't be read: {error.strerror}"
