"""Logs as trainings write them, and a run that follows them without a process."""

import struct
import time

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c
from tensorboardX.summary import scalar

from runner.curves.discovery import Discovery
from runner.curves.follower import Follower
from runner.storage.columns import read_columns
from runner.storage.directory import scratch_of
from tests.support.records import write_run


def framed(summary, step):
    """One record of an event file."""
    body = Event(wall_time=1, step=step, summary=summary).SerializeToString()
    length = struct.pack("<Q", len(body))
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (length, body))


def scalars(tag, points):
    return b"".join(framed(scalar(tag, value), step) for step, value in points)


def curves_in(rows, step):
    """What a table or a history holds, read plainly."""
    curves = {}
    for row in rows:
        for name in row.keys() - {step}:
            if row[name] != "":
                curves.setdefault(name, []).append((int(row[step]), float(row[name])))
    return curves


class FollowedRun:
    def __init__(self, outputs, name="train/v0001", scrape=(), resumes=None):
        self.record = write_run(outputs, name, logged=[], ended=None)
        self.files, self.metrics = self.record.path / "files", self.record.path / "metrics.jsonl"
        self.files.mkdir()
        scratch_of(self.record.path).mkdir(parents=True)
        self._discovery = Discovery(self.record.path, self.files, resumes)
        self._follower = Follower(self.record, self.files, time.time_ns() - 10**9, scrape)

    def write(self, name, data, mode="ab"):
        (file := self.files / name).parent.mkdir(parents=True, exist_ok=True)
        with file.open(mode) as stream:
            stream.write(data.encode() if isinstance(data, str) else data)

    def poll(self, *outside):
        """Takes each file that was opened outside `files/`, with its size then."""
        self._follower.update(self._discovery.new(outside, is_last=True))
        return self._curves()

    def finish(self, has_succeeded=True):
        self.warnings = self._follower.finish(self._discovery.new((), True), has_succeeded)
        self._follower.close()
        return self._curves()

    def _curves(self):
        curves = {}
        for block in read_columns(self.metrics):
            for name, (steps, values) in block.items():
                curves.setdefault(name, []).extend(zip(steps, values, strict=True))
        return curves
