"""A task whose units do next to nothing, run as a process that reports its own cost."""

import json
import sys
import time
from pathlib import Path

import runner
from runner import Config, File, Input, Output, Run, Task


class Settings(Config):
    source: Input
    salt: int = 0


def copy(file: File, folder: Path, salt: int) -> int:
    return (folder / "copy").write_bytes(file.read_bytes())


def copy_all(settings: Settings, run: Run) -> None:
    copies = run.output("copies")
    for done in run.map(copy, settings.source.files(), salt=settings.salt):
        done.link("copy", copies / done.unit.name)


TASK = Task("tiny", copy_all, Settings, outputs={"copies": Output("copies/")})


def main() -> None:
    """Takes the settings as JSON. The cost is of the whole run, from finding the inputs on."""
    start, cpu = time.perf_counter(), time.process_time()
    record = runner.run(TASK, json.loads(sys.argv[1]))
    if record.status != "succeeded":
        raise SystemExit(record.error)
    # Not `ru_maxrss`, which starts at the size of the process that started this one.
    peak_kb = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    cost = {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu,
        "mb": int(peak_kb) * 1024 / 1e6,
    }
    print(json.dumps(cost | record.units))
