"""Writes runs straight to disk, for tests that only read them."""

import json
import zlib
from datetime import UTC, datetime, timedelta
from itertools import count

from runner.storage.record import Record, write_record

_minutes = count()


def write_run(outputs, name, /, *, reads=(), baseline=None, logged=None, **fields):
    """Returns the run `name`, which started after all before it and read the runs `reads`."""
    (path := outputs.resolve() / name).mkdir(parents=True)
    started = datetime(2024, 5, 1, tzinfo=UTC) + timedelta(minutes=next(_minutes))
    sources = {"data": reads, "baseline": [baseline] if baseline else []}
    defaults = {
        "status": "succeeded",
        "started": started,
        "ended": started + timedelta(seconds=30),
        "changed": list(fields.get("settings", ())),
        "inputs": {key: _input(outputs, names) for key, names in sources.items() if names},
    }
    if logged is not None:
        (path / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in logged))
        defaults["curves"] = "metrics.jsonl"
    record = Record(path=path, task=path.parent.name, **defaults | fields)
    write_record(record, path / "run.json")
    return record


def write_pipeline(outputs, name, steps, **fields):
    """Returns a pipeline's run, given for each step its run's name and the steps that it needs."""
    recorded = {
        step: {
            "run": run,
            "status": "succeeded" if run else "skipped",
            "reused": bool(run) and not needs,
            "needs": needs,
            "seconds": 2.5 if run else None,
        }
        for step, (run, *needs) in steps.items()
    }
    record = write_run(outputs, name, steps=recorded, **fields)
    (record.path / "steps").mkdir()
    for step, (run, *_) in steps.items():
        if run:
            (record.path / "steps" / step).symlink_to(f"../../../{run}")
    return record


def code(commit, changes=None):
    return {
        "commit": commit * 40,
        "branch": "main",
        "dirty": bool(changes),
        "diff": changes and "code.diff",
        "checksum": changes and f"xxh3:{zlib.crc32(changes.encode()):08x}",
    }


def _input(outputs, names):
    runs = [{"run": name, "path": str(outputs / name), "status": "succeeded"} for name in names]
    return {"spec": list(names), "files": 1, "size": 1, "fingerprint": "f", "runs": runs}
