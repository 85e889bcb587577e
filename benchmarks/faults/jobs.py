"""A job of many small units for each data task, and what a clean run of it gives."""

import json
import subprocess
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.timing import RUNNER
from runner import Record
from runner.storage.checksums import checksum_of
from runner.storage.files import files_in
from runner.task.outputs import RUN_FILES
from runner_tasks.femnist_reader import demo
from runner_tasks.imaging.scenes import draw_class_folders

TASKS = ("wds_resize", "cv_augment", "femnist_reader")


class Broken(Exception):
    """A promise that a fault broke."""


@dataclass(frozen=True)
class Job:
    task: str
    settings: list[str]
    clean: dict[str, str]
    """The checksum of each output file."""
    seconds: float
    size: int

    @classmethod
    def prepare(cls, task: str, folder: Path, units: int) -> "Job":
        folder.mkdir(parents=True)
        make = _leaf_files if task == "femnist_reader" else _shards
        settings = [f"task={task}", f"data.in={make(folder, units)}", "workers=2", *_MORE[task]]
        start = time.perf_counter()
        record = finish([RUNNER, *settings, f"outputs={folder / 'clean'}"])
        seconds = time.perf_counter() - start
        size = sum(output["size"] for output in record.outputs.values())
        return cls(task, settings, checksums(record.path), seconds, size)

    def command(self, outputs: Path) -> list[str]:
        return [RUNNER, *self.settings, f"outputs={outputs}"]

    def check_partial(self, run: Path) -> None:
        """Whatever a stopped run shows under a final name is whole and right."""
        for name, checksum in checksums(run).items():
            expect(checksum == self.clean.get(name), f"the stopped run shows a wrong {name}")

    def check_resumes(self, outputs: Path) -> Record:
        """The same command ends in a clean run's bytes, and does no finished work again."""
        finished = {entry.name for entry in outputs.glob(f"{self.task}/v*/.units/*.json")}
        record = finish(self.command(outputs))
        expect(checksums(record.path) == self.clean, "the outputs differ from a clean run's")
        expect(record.units["reused"] >= len(finished), "a finished unit was computed again")
        expect(not list(outputs.glob("*/.scratch/*")), "scratch files were left")
        verify(record.path)
        return record


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Broken(otherwise)


def finish(command: list[str]) -> Record:
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    expect(result.returncode == 0, f"exit status {result.returncode}: {result.stderr}")
    return Record.load(result.stdout.strip())


def verify(run: Path) -> None:
    result = subprocess.run([RUNNER, "verify", run], capture_output=True, text=True, timeout=300)
    expect(result.returncode == 0, result.stdout + result.stderr)


def checksums(run: Path) -> dict[str, str]:
    names = (str(file.relative_to(run)) for file in files_in(run))
    return {n: checksum_of(run / n) for n in names if n[0] != "." and n not in RUN_FILES}


_MORE = {
    "wds_resize": ["shards.repack=true", "shards.max_samples=100"],
    "cv_augment": ["batch_size=40", "dtype=uint8"],
    "femnist_reader": ["trainer_id=1", "rounds=20"],
}


def _shards(folder: Path, count: int) -> Path:
    draw_class_folders(folder / "photos", each=4)
    (shards := folder / "shards").mkdir()
    for number in range(count):
        with tarfile.open(shards / f"{number}.tar", "w") as tar:
            for place, photo in enumerate(sorted(folder.glob("photos/**/*.jpg")) * 4):
                tar.add(photo, f"{number}-{place}.jpg")
    return shards


def _leaf_files(folder: Path, count: int) -> Path:
    demo.samples(folder)
    leaf = json.loads(min(folder.glob("*/train/*.json")).read_bytes())
    data = {f"{name}_{n}": rows for n in range(12) for name, rows in leaf["user_data"].items()}
    text = json.dumps(
        {"users": [*data], "num_samples": leaf["num_samples"] * 12, "user_data": data}
    )
    (files := folder / "leaf").mkdir()
    (folder / "leaf.json").write_text(text)
    for trainer in range(count):
        (files / f"all_data_{trainer}_train_9.json").hardlink_to(folder / "leaf.json")
    return files
