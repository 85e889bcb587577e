"""Looks at runs and processes from outside."""

import json
import time
from contextlib import suppress
from pathlib import Path

import psutil


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def loud(run):
    return [file.read_text() for file in sorted(Path(run, "loud").glob("*"))]


def record_in(run):
    return json.loads(Path(str(run).strip(), "run.json").read_text())


def all_text(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    return "".join(file.read_text(errors="replace") for file in files)


def bytes_in(path):
    """Of a file, or of each file in a folder."""
    files = [path] if path.is_file() else filter(Path.is_file, path.rglob("*"))
    return {str(file.relative_to(path)): file.read_bytes() for file in files}


def computed(done):
    assert done.returncode == 0, done.stderr
    steps = record_in(done.stdout)["steps"]
    return [name for name, step in steps.items() if not step["reused"]]
