"""What may be downloaded, and which failures may pass. Imports nothing heavy."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from runner_tasks.datasets.labels import plural

TIMED_OUT, NO_CONNECTION = "timed out", "no connection"
CUT, BUSY = "download cut short", "host busy"
PASSING = (TIMED_OUT, NO_CONNECTION, CUT, BUSY)
"""The reasons for which asking again may help."""


@dataclass(frozen=True)
class Limits:
    """The `data.` keys that say what may be downloaded."""

    private: bool = False
    timeout: float = 30.0
    max_mb: float = 50.0


def retry_advice(reasons: Counter[str]) -> Iterator[str]:
    if count := sum(reasons[reason] for reason in PASSING):
        yield f"{plural(count, 'link')} failed for a passing cause; data.retry=true asks again"
