"""Push and pull through a folder, beside `dvc push` and `dvc pull`; and both killed at random.

DVC takes part if it is installed in `build/pipeline-peers`.
"""

import argparse
import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.timing import DATA, Command, Timing, machine, measure, print_ratios
from runner.remotes.push import Push, runs_named
from runner.remotes.remote import opened
from runner.remotes.transport import Folder
from runner.storage.store import Store
from tests.support import RUNNER
from tests.support.oracles.transfers import kill_transfers

DVC = DATA.parent / "pipeline-peers" / "bin" / "dvc"
MB = 1_000_000


def small(options: argparse.Namespace) -> None:
    dice = random.Random(0)
    Path("made").mkdir()
    for number in range(options.files):
        (folder := Path("made", f"{number // 100:03}")).mkdir(exist_ok=True)
        (folder / f"{number}.bin").write_bytes(dice.randbytes(dice.randint(1000, 9000)))
    _compare(f"{options.files:,} files of 5 kB", options.rounds)


def large(options: argparse.Namespace) -> None:
    block = random.Random(0).randbytes(MB)
    Path("made").mkdir()
    for number in range(4):
        with Path("made", f"{number}.bin").open("wb") as stream:
            stream.writelines([bytes([number]), *[block] * (options.megabytes // 4)])
    _compare(f"{options.megabytes:,} MB in four files", options.rounds)


def kills(options: argparse.Namespace) -> None:
    struck = kill_transfers(range(options.kills), Path.cwd())
    print(f"\nAfter each of {options.kills} kills, the same command finished the job: {struck}")


def _compare(title: str, rounds: int) -> None:
    """Times both tools on the files in `made`, into an empty remote and an empty clone."""
    os.sync()  # or the run would sync its files one by one
    measure([RUNNER, "name=data", "--", "mv", "made", "{files}"])
    push: dict[str, Command] = {"runner": [RUNNER, "push", "./remotes/runner"]}
    pull: dict[str, Command] = {
        "runner": [RUNNER, "pull", "./remotes/runner", "--outputs", "clone"]
    }
    if DVC.exists():
        _set_up_dvc(Path("outputs/data/v0001/files/made"))
        push["dvc"], pull["dvc"] = [DVC, "--cd", "dvc", "push"], [DVC, "--cd", "clone", "pull"]
    works = {"push": push, "push with nothing new": push, "pull": pull}
    timings: dict[str, dict[str, list[Timing]]] = {work: {t: [] for t in push} for work in works}
    for _ in range(rounds):
        for tool in push:
            for folder in ("remotes", "clone", "site/clone"):
                shutil.rmtree(folder, ignore_errors=True)
            if tool == "dvc":
                _clone_dvc()
            for work, commands in works.items():
                os.sync()  # nobody pays for the previous contender's unwritten pages
                timings[work][tool].append(measure(commands[tool]))
            assert _size_of(Path("clone")) == _size_of(Path("outputs"))
            if tool == "runner":
                requests = _requests_of_a_push()
    for work, tools in timings.items():
        medians = {t: sorted(e, key=lambda one: one.seconds)[len(e) // 2] for t, e in tools.items()}
        print_ratios(f"{title}: {work}", medians, baseline=[*medians][-1])
    print(f"runner's push with nothing new makes {requests} requests")


def _set_up_dvc(files: Path) -> None:
    shutil.copytree(files, "dvc/made", copy_function=os.link)
    for words in (
        ["init", "--no-scm"],
        ["config", "core.check_update", "false"],
        ["config", "core.analytics", "false"],
        ["config", "core.site_cache_dir", Path("site/dvc").absolute()],
        ["remote", "add", "-d", "folder", Path("remotes/dvc").absolute()],
        ["add", "--no-relink", "made"],
    ):
        subprocess.run([DVC, *words], check=True, cwd="dvc", stdout=subprocess.DEVNULL)


def _clone_dvc() -> None:
    Path("clone/.dvc").mkdir(parents=True)
    shutil.copy("dvc/made.dvc", "clone")
    config = Path("dvc/.dvc/config").read_text()
    Path("clone/.dvc/config").write_text(config.replace("site/dvc", "site/clone"))


def _requests_of_a_push() -> int:
    """Counts what would each be one request to a bucket."""
    spies: dict[str, Any] = {
        name: mock.create_autospec(method := getattr(Folder, name), side_effect=method)
        for name in ("sizes", "size", "read", "write")
    }
    with mock.patch.multiple(Folder, **spies), opened("./remotes/runner") as remote:
        Push(remote, Path("outputs")).run(runs_named(Store("outputs"), []))
    return sum(spy.call_count for spy in spies.values())


def _size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*.bin"))


PARTS = {each.__name__: each for each in (small, large, kills)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--megabytes", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    os.environ["DVC_NO_ANALYTICS"] = "1"
    print(machine())
    DATA.mkdir(parents=True, exist_ok=True)
    for part in arguments.work:
        with tempfile.TemporaryDirectory(dir=DATA) as scratch:
            os.chdir(scratch)
            os.environ |= {
                "GIT_CEILING_DIRECTORIES": str(DATA),
                "XDG_CACHE_HOME": f"{scratch}/cache",
            }
            PARTS[part](arguments)
