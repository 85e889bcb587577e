"""`rejected.jsonl`: units note each rejection, and the task adds where the sample came from."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import urlsplit

from runner import File
from runner_tasks.shards.samples import is_image

_NOTES = "rejections.jsonl"


class Rejection(NamedTuple):
    position: int
    """The sample's place in its unit."""
    key: str
    reason: str
    detail: str

    def note(self, folder: Path) -> None:
        with (folder / _NOTES).open("a") as notes:
            notes.write(json.dumps(self) + "\n")

    def explain(self, source: File) -> str:
        where = str(source) if is_image(source.name) else f"{self.key} in {source}"
        return f"{where}: {self.reason}" + (f" ({self.detail})" if self.detail else "")


def noted_in(folder: Path) -> Iterator[Rejection]:
    if (folder / _NOTES).exists():
        with (folder / _NOTES).open() as notes:
            yield from (Rejection(*json.loads(line)) for line in notes)


@dataclass
class RejectionLog:
    """Writes the run's list of rejected samples, and counts their reasons."""

    stream: IO[str]
    reasons: Counter[str] = field(default_factory=Counter)
    _examples: dict[str, str] = field(default_factory=dict)
    _by_host: Counter[tuple[str, str]] = field(default_factory=Counter)

    def write_hosts(self, path: Path) -> None:
        """Writes how many links each host lost for each reason, the commonest first."""
        counted = self._by_host.most_common()
        rows = ({"host": host, "reason": reason, "samples": n} for (host, reason), n in counted)
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))

    def add(self, source: File, rejection: Rejection) -> None:
        _, key, reason, detail = rejection
        row = {"source": str(source), "key": key, "reason": reason, "detail": detail}
        self.stream.write(json.dumps(row) + "\n")
        self.reasons[reason] += 1
        if source.path is None:
            self._by_host[_host_of(source), reason] += 1
        self._examples.setdefault(reason, rejection.explain(source))

    def example(self, reason: str) -> str:
        return self._examples[reason]

    @property
    def first(self) -> str | None:
        return next(iter(self._examples.values()), None)

    def why_nothing_is_left(self) -> str:
        if not self.reasons:
            return "nothing was written: no samples were read"
        [(reason, count)] = self.reasons.most_common(1)
        return (
            f"nothing was written; the commonest reason is {reason!r} "
            f"({count:,} of {self.reasons.total():,}), as for {self._examples[reason]}"
        )


def _host_of(source: File) -> str:
    with suppress(ValueError):
        return urlsplit(source.location).hostname or ""
    return ""


def skipped(count: int) -> str:
    images = "1 unreadable image was" if count == 1 else f"{count:,} unreadable images were"
    return f"{images} skipped; rejected.jsonl has the reasons"
