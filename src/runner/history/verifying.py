"""Holds a run's outputs against the checksums that it recorded."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runner.errors import Refused
from runner.storage.checksums import Checksum, checksum_of, combined, read_manifest
from runner.storage.files import files_in
from runner.storage.record import Record


def verify_run(record: Record) -> Iterator[str]:
    """Reads every byte: a size and a time can stay the same when a disk fails."""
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
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda name: _problem(record.path, name, manifest[name]), manifest)
        yield from filter(None, found)


def _problem(run: Path, name: str, recorded: Checksum) -> str | None:
    try:
        return None if checksum_of(run / name) == recorded.checksum else f"{name} has changed"
    except FileNotFoundError:
        return f"{name} is missing"
    except OSError as error:
        return f"{name} can't be read: {error.strerror}"
