"""Kills `push` and `pull` at random moments.

No half run may show on either side, and the same command must finish the job.
"""

import json
import os
import random
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import redirect_stderr
from importlib import import_module

from runner.cli import main
from tests.support.remotes import entries_in, pushed_files, runs_in, saved_run
from tests.support.watching import bytes_in

RUNS = 6


def kill_transfers(numbers, folder):
    """Kills one command for each number, which seeds it. Returns where the kills struck."""
    for module in ("runner.cli.push", "runner.cli.pull", "runner.cli.parser", "rich.console"):
        import_module(module)  # so that a kill strikes the work, and not Python's start
    source, whole, seen = _write_source(folder / "source"), folder / "whole", Counter()
    seconds = {"push": _run(["push", whole, "--outputs", source])}
    seconds["pull"] = _run(["pull", whole, "--outputs", folder / "timed"])
    for number in numbers:
        dice, command = random.Random(number), ("push", "pull")[number % 2]
        trial = _push if command == "push" else _pull
        longest, shown = seconds[command], None
        while shown is None:  # It had ended before the kill.
            shutil.rmtree(folder / "trial", ignore_errors=True)
            shown = trial(source, whole, folder / "trial", dice, dice.uniform(0, longest))
            longest *= 0.8
        seen[command, "none" if not shown else "all" if shown == RUNS else "some"] += 1
    return ", ".join(f"{n} of {what} with {runs} shown" for (what, runs), n in sorted(seen.items()))


def _write_source(outputs):
    """A chain of runs, each with a file that all share. The last is tagged and has a note."""
    dice, reads = random.Random(0), []
    shared = dice.randbytes(1 << 20)
    for number in range(RUNS):
        files = {f"d{n % 3}/{n}": dice.randbytes(dice.randrange(3000)) for n in range(20)}
        files |= {"shared": shared, "model": dice.randbytes(1 << 20)}
        name = f"{('data', 'train')[number % 2]}/v{number // 2 + 1:04}"
        saved_run(outputs, name, files, {"last": "model"}, reads=reads, logged=[{"step": 1}])
        reads = [name]
    _run(["tag", name, "prod", "--outputs", outputs])
    _run(["note", name, "the best", "--outputs", outputs])
    return outputs


def _push(source, whole, remote, dice, delay):
    command = ["push", remote, "--outputs", source]
    if not _kill(command, delay):
        return None
    shown, originals = entries_in(remote), runs_in(source)
    marks = {entry.name.split(".")[1] for entry in shown}
    for entry in shown:
        fields = json.loads(entry.read_bytes())
        files = {n[6:]: d for n, d in pushed_files(remote, entry).items() if n[:6] == "files/"}
        expected = bytes_in(originals[fields["record"]["id"]] / "files")
        assert files | {"last": files["model"]} == expected
        assert {*fields["needs"]} <= marks
    _run(command)
    finished = {name: data for name, data in bytes_in(remote).items() if name[:7] != "drafts/"}
    assert finished == bytes_in(whole)
    return len(shown)


def _pull(source, whole, outputs, dice, delay):
    own = saved_run(outputs, "train/v0001", {"own": b"mine"})
    command = ["pull", whole, "--outputs", outputs]
    is_completing = dice.random() < 0.3
    if is_completing:
        _run([*command, "--no-files"])
    if not _kill(command, delay):
        return None
    shown = _whole_runs(source, outputs, own)
    _run(command)
    assert _whole_runs(source, outputs, own) == RUNS
    assert len([*outputs.glob("*/v*/run.json")]) == RUNS + 1
    assert bytes_in(own.path / "files") == {"own": b"mine"}
    assert (outputs / "train/prod").resolve() == (outputs / "train/latest").resolve()
    assert bytes_in(outputs / "train/prod/files") == bytes_in(source / "train/prod/files")
    assert [note.read_text() for note in outputs.glob("*/.notes/*.txt")] == ["the best\n"]
    return shown


def _whole_runs(source, outputs, own):
    """Counts the pulled runs that have their files. Any other must say that it lacks them."""
    originals, here, count = runs_in(source), runs_in(outputs), 0
    for folder in outputs.glob("*/v*"):
        assert folder in here.values() or not any(folder.iterdir()), f"{folder} is half a run"
    for id_, run in here.items():
        if id_ == own.id:
            continue
        assert (run / "metrics.jsonl").read_text() == '{"step": 1}\n'
        assert _sources(run, outputs) == _sources(originals[id_], source)
        if json.loads((run / ".pulled.json").read_bytes())["has_files"]:
            assert bytes_in(run / "files") == bytes_in(originals[id_] / "files")
            assert (run / "files/last").is_symlink()
            count += 1
    return count


def _sources(run, outputs):
    """Returns the id of each run that it read."""
    inputs = json.loads((run / "run.json").read_bytes())["inputs"].values()
    folders = (outputs / each["run"] for given in inputs for each in given["runs"])
    return [json.loads((folder / "run.json").read_bytes())["id"] for folder in folders]


def _start(command):
    sys.stdout.flush()
    if pid := os.fork():
        return pid
    status = 70
    try:
        with open(os.devnull, "w") as null, redirect_stderr(null):  # noqa: PTH123
            os.dup2(null.fileno(), 1)
            status = main(list(map(str, command)))
    finally:
        os._exit(status)


def _run(command):
    """Returns the seconds that it took."""
    started = time.monotonic()
    assert os.waitpid(_start(command), 0)[1] == 0, command
    return time.monotonic() - started


def _kill(command, delay):
    """Says whether the command was still at work."""
    pid = _start(command)
    time.sleep(delay)
    os.kill(pid, signal.SIGKILL)
    return os.WIFSIGNALED(os.waitpid(pid, 0)[1])
