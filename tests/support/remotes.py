"""Runs with files to push, and a reader of remotes that goes by docs/format.md alone."""

import json
import os
from pathlib import Path

import xxhash

from tests.support.records import write_run


def checksum(data):
    return f"xxh3:{xxhash.xxh3_128_hexdigest(data)}"


def saved_run(outputs, name, files, links=None, **fields):
    """Returns an ended run that has these bytes and links in its `files/`."""
    sums = sorted((f"files/{each}", checksum(data)) for each, data in files.items())
    sums += [(f"files/{each}", checksum(files[to])) for each, to in (links or {}).items()]
    output = {
        "path": "files/",
        "description": "What the code saved.",
        "files": len(sums),
        "size": sum(map(len, files.values())),
        "checksum": checksum(json.dumps(sorted(sums)).encode()),
        "show": [],
    }
    run = write_run(outputs, name, id=os.urandom(16).hex(), outputs={"files": output}, **fields)
    (run.path / "config.yaml").write_text("{}\n")
    (run.path / "run.log").write_text(f"the log of {name}\n")
    for each, data in files.items():
        (file := run.path / "files" / each).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        file.chmod(0o444)
    for each, target in (links or {}).items():
        (run.path / "files" / each).symlink_to(target)
    manifest = {
        each: {"checksum": sum_, "size": s.st_size, "inode": s.st_ino, "mtime_ns": s.st_mtime_ns}
        for each, sum_ in sums
        for s in [(run.path / each).stat()]
    }
    (run.path / "manifest.json").write_text(json.dumps(manifest))
    return run


def runs_in(outputs):
    """Returns the directory of each run, by its id."""
    records = Path(outputs).glob("[!.]*/v*/run.json")
    return {json.loads(file.read_bytes())["id"]: file.parent for file in records}


def object_of(remote, sum_):
    return remote / "files" / sum_[5:7] / sum_[5:]


def entries_in(remote):
    return sorted(remote.glob("runs/*/*.json"))


def listing_of(remote, entry):
    return json.loads(object_of(remote, json.loads(entry.read_bytes())["listing"][0]).read_bytes())


def pushed_files(remote, entry):
    """Returns the bytes of each file of a run on a remote, and asserts that they are whole."""
    found = {}
    for name, (sum_, size, *_) in listing_of(remote, entry)["files"].items():
        found[name] = object_of(remote, sum_).read_bytes() if size else b""
        assert checksum(found[name]) == sum_, name
    return found


def tamper(remote, entry, change):
    """Has `change(entry, listing)` edit a pushed run, as one who can write to the remote might."""
    fields, listing = json.loads(entry.read_bytes()), listing_of(remote, entry)
    change(fields, listing)
    fields["listing"] = put(remote, json.dumps(listing).encode())
    entry.write_text(json.dumps(fields))


def put(remote, data):
    (file := object_of(remote, checksum(data))).parent.mkdir(exist_ok=True)
    file.write_bytes(data)
    return [checksum(data), len(data)]
