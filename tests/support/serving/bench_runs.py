"""Models with flaws for the mock server, and readers of a run's files."""

import json
import threading
import time
from collections import Counter

from tests.support.serving.mock_server import linear


class Slow:
    """Takes `seconds(time since its first request)` for a request, and counts those in flight."""

    def __init__(self, seconds, one_at_a_time=False):
        self._seconds = seconds if callable(seconds) else lambda _: seconds
        self._turn = threading.Semaphore(1 if one_at_a_time else 10**6)
        self._counting = threading.Lock()
        self.arrivals, self.in_flight, self.most_in_flight = [], 0, 0

    def __call__(self, x):
        with self._counting:
            self.arrivals.append(time.monotonic())
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        with self._turn:
            time.sleep(self._seconds(time.monotonic() - self.arrivals[0]))
        with self._counting:
            self.in_flight -= 1
        return linear(x)


def rows(record, name):
    return [json.loads(line) for line in (record.path / f"{name}.jsonl").read_text().splitlines()]


def errors_by_kind(record):
    kinds = Counter()
    for row in rows(record, "errors"):
        kinds[row["kind"]] += row["count"]
    return kinds


def log_of(record):
    return (record.path / "run.log").read_text()
