"""Models of y = 2x + 1 for the mock server, each with one fault, and what must be said of it."""

import json
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np

from tests.support.serving.mock_server import Crash, linear


def write_samples(folder, seed=0):
    """Returns the settings for twenty samples and their truth."""
    generator = random.Random(seed)
    rows = [[round(generator.uniform(5, 500), 2) for _ in range(3)] for _ in range(20)]
    feed, truth = folder / "feed.jsonl", folder / "truth.jsonl"
    feed.write_text("".join(json.dumps({"x": row}) + "\n" for row in rows))
    truth.write_text("".join(json.dumps({"y": [2 * x + 1 for x in row]}) + "\n" for row in rows))
    return {"data.in": feed, "truth.file": truth}


class SwapsCallers:
    """Gives one request in `every` the answer of another that is in flight, if there is one."""

    def __init__(self, every=50):
        self._every, self._numbers, self._in_flight = every, count(1), {}

    def __call__(self, x):
        self._in_flight[number := next(self._numbers)] = x
        others = [one for key, one in self._in_flight.copy().items() if key != number]
        time.sleep(0.002)
        others += [one for key, one in self._in_flight.copy().items() if key != number]
        del self._in_flight[number]
        return linear(others[0] if others and number % self._every == 0 else x)


class StaleCache:
    """Keeps answers under a key that too many samples share."""

    def __init__(self):
        self._cache, self._lock = {}, threading.Lock()

    def __call__(self, x):
        with self._lock:
            return linear(np.stack([self._cache.setdefault(int(row[0]) % 16, row) for row in x]))


def crashes_once():
    numbers = count(1)

    def model(x):
        if next(numbers) == 40:
            raise Crash
        return linear(x)

    return model


@dataclass(frozen=True)
class Broken:
    model: Callable
    """Makes a fresh model."""
    check: str
    """The first check of serving_check that must fail."""
    evidence: str
    """A pattern for that check's evidence, and for serving_bench's error."""
    kind: str = "wrong_value"


WORST = r"'y' of sample \d+ is [\d.]+ at index \d, but the truth is [\d.]+: off by .*"
MIXED_UP = WORST + r"; it got the answer of sample \d+"
ZOO = {
    "swapped callers": Broken(SwapsCallers, "concurrent", MIXED_UP),
    "swapped rows": Broken(lambda: lambda x: linear(x[::-1]), "batch 4", MIXED_UP),
    "stale cache": Broken(StaleCache, "batch 1", MIXED_UP),
    "zeros": Broken(lambda: lambda x: {"y": 0 * x}, "batch 1", WORST + "it is all zeros"),
    "NaN": Broken(
        lambda: lambda x: {"y": np.where(x == x.max(), np.nan, 2 * x + 1)},
        "batch 1",
        "'y' (of sample 1 )?is not finite: it holds nan",
        "not_finite",
    ),
    "dropped output": Broken(
        lambda: lambda x: {"other": x}, "batch 1", "'y' .*is missing", "missing_output"
    ),
    "FP16": Broken(
        lambda: lambda x: {"y": (2 * x + 1).astype("float16").astype("float32")},
        "batch 1",
        WORST + "only FP16's precision",
    ),
    "crash": Broken(crashes_once, "concurrent", "closed|reset", "lost"),
}
