"""A job of many small units for each data task, and what a clean run of it gives."""

import json
import subprocess
import tarfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner import Record
from runner.storage.checksums import checksum_of
from runner.storage.files import files_in
from runner.task.outputs import RUN_FILES
from runner_tasks.femnist_reader import demo
from runner_tasks.imaging.scenes import draw_class_folders
from tests.support import RUNNER
from tests.support.oracles.forks import expect

TASKS = ("wds_resize", "cv_augment", "femnist_reader")


Execute = Callable[[Sequence[object]], "subprocess.CompletedProcess[str]"]
"""Runs `runner` with these arguments."""


def run_installed(arguments: Sequence[object]) -> "subprocess.CompletedProcess[str]":
    command = [RUNNER, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@dataclass(frozen=True)
class Job:
    task: str
    settings: list[str]
    clean: dict[str, str]
    """The checksum of each output file."""
    seconds: float
    size: int
    units: int
    execute: Execute

    @classmethod
    def prepare(
        cls, task: str, folder: Path, files: int, copies: int = 4, execute: Execute = run_installed
    ) -> "Job":
        """Makes that many input files, whose size grows with `copies`, and runs them once."""
        folder.mkdir(parents=True)
        make = _leaf_files if task == "femnist_reader" else _shards
        settings = [
            f"task={task}",
            f"data.in={make(folder, files, copies)}",
            "workers=2",
            *(word.format(3 * copies**2 + 2) for word in _MORE[task]),
        ]
        start = time.perf_counter()
        record = _succeed(execute, [*settings, f"outputs={folder / 'clean'}"])
        seconds = time.perf_counter() - start
        size = sum(output["size"] for output in record.outputs.values())
        return cls(
            task, settings, checksums(record.path), seconds, size, record.units["computed"], execute
        )

    def arguments(self, outputs: Path) -> list[str]:
        return [*self.settings, f"outputs={outputs}"]

    def finish(self, outputs: Path) -> Record:
        return _succeed(self.execute, self.arguments(outputs))

    def verify(self, run: Path) -> None:
        result = self.execute(["verify", run])
        expect(result.returncode == 0, result.stdout + result.stderr)

    def check_partial(self, run: Path) -> None:
        """Whatever a stopped run shows under a final name is whole and right."""
        for name, checksum in checksums(run).items():
            expect(checksum == self.clean.get(name), f"the stopped run shows a wrong {name}")

    def check_resumes(self, outputs: Path) -> Record:
        """The same command ends in a clean run's bytes, and does no finished work again."""
        finished = {entry.name for entry in outputs.glob(f"{self.task}/v*/.units/*.json")}
        record = self.finish(outputs)
        expect(checksums(record.path) == self.clean, "the outputs differ from a clean run's")
        expect(record.units["reused"] >= len(finished), "a finished unit was computed again")
        expect(not list(outputs.glob("*/.scratch/*")), "scratch files were left")
        self.verify(record.path)
        return record


def _succeed(execute: Execute, arguments: list[str]) -> Record:
    result = execute(arguments)
    expect(result.returncode == 0, f"exit status {result.returncode}: {result.stderr}")
    return Record.load(result.stdout.strip())


def checksums(run: Path) -> dict[str, str]:
    """Returns the checksum of each output file that has its final name."""
    names = (str(file.relative_to(run)) for file in files_in(run))
    skipped = (".", "partial/", "code.diff", *RUN_FILES)
    return {name: checksum_of(run / name) for name in names if not name.startswith(skipped)}


_MORE = {
    "wds_resize": ["shards.repack=true", "shards.max_samples={}"],
    "cv_augment": ["batch_size={}", "dtype=uint8"],
    "femnist_reader": ["trainer_id=1", "rounds={}"],
}


def _shards(folder: Path, count: int, copies: int) -> Path:
    draw_class_folders(folder / "photos", each=copies)
    (shards := folder / "shards").mkdir()
    for number in range(count):
        with tarfile.open(shards / f"{number}.tar", "w") as tar:
            for place, photo in enumerate(sorted(folder.glob("photos/**/*.jpg")) * copies):
                tar.add(photo, f"{number}-{place}.jpg")
    return shards


def _leaf_files(folder: Path, count: int, copies: int) -> Path:
    demo.samples(folder)
    leaf = json.loads(min(folder.glob("*/train/*.json")).read_bytes())
    data = {
        f"{name}_{n}": rows for n in range(3 * copies) for name, rows in leaf["user_data"].items()
    }
    text = json.dumps(
        {"users": [*data], "num_samples": leaf["num_samples"] * 3 * copies, "user_data": data}
    )
    (files := folder / "leaf").mkdir()
    (folder / "leaf.json").write_text(text)
    for trainer in range(count):
        (files / f"all_data_{trainer}_train_9.json").hardlink_to(folder / "leaf.json")
    return files
