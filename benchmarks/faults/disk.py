"""Fills a real file system in the middle of a run. Needs a mount namespace of its own."""

import random
import shutil
import subprocess
from pathlib import Path

from runner import Record
from tests.support.oracles.forks import expect
from tests.support.oracles.jobs import Job, checksums


def fill(job: Job, number: int, disk: Path) -> tuple[int, Record]:
    """Returns the bytes that were free, and the run that finished once there was room."""
    disk.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], check=True)
    try:
        earlier = job.finish(disk).path
        # Without its units, the earlier run is one that the next can't reuse.
        shutil.rmtree(earlier / ".units")
        free = round(random.Random(number).uniform(0.05, 0.95) * job.size)
        _resize(disk, shutil.disk_usage(disk).used + free)

        result = job.execute(job.arguments(disk))
        is_clear = "the disk is full" in result.stderr and "Traceback" not in result.stderr
        expect(result.returncode == 1 and is_clear, f"status {result.returncode}: {result.stderr}")
        stopped = Record.load(result.stdout.strip())
        expect("the disk is full" in (stopped.error or ""), f"the record says {stopped.error}")
        job.check_partial(stopped.path)
        job.verify(earlier)
        expect(checksums(earlier) == job.clean, "the earlier run changed")
        expect((earlier.parent / "latest").resolve() == earlier, "`latest` moved")

        _resize(disk, 10 * job.size)
        return free, job.check_resumes(disk)
    finally:
        subprocess.run(["umount", disk], check=True)


def _resize(disk: Path, size: int) -> None:
    subprocess.run(["mount", "-o", f"remount,size={size}", disk], check=True)
