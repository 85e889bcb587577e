"""What Hugging Face's `Trainer` logs: its saved state, its results, and what the guest hears."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from runner.curves.reader import CurveReader, Point
from runner.curves.readers.json_lines import JsonLines
from runner.curves.readers.rows import numbers_of, points_in
from runner.storage.json_files import read_json

_LARGEST_DOCUMENT = 64 << 20


class _TrainersNames(CurveReader):
    def other_names(self, name: str) -> Iterable[str]:
        """Returns the tag that the `Trainer` gives TensorBoard."""
        return [name.replace("_", "/", 1) if name[:5] in ("eval_", "test_") else f"train/{name}"]


class TrainerLog(_TrainersNames, JsonLines):
    """What the guest's callback writes."""


class _Document(_TrainersNames):
    is_snapshot = True

    def feed(self, data: bytes) -> Iterator[Point]:
        self._rest += data
        if len(self._rest) > _LARGEST_DOCUMENT:
            raise ValueError(f"it is over {_LARGEST_DOCUMENT >> 20} MB")
        try:
            document = json.loads(self._rest)
        except (ValueError, RecursionError):
            self.problem = "it isn't whole JSON"
            return
        self._rest, self.problem = b"", ""
        for row in self._rows(document) if isinstance(document, dict) else ():
            yield from points_in(numbers_of(row))

    def finish(self) -> tuple[()]:
        return ()

    def _rows(self, document: dict[str, Any]) -> Iterable[object]:
        raise NotImplementedError


class TrainerState(_Document):
    def _rows(self, document: dict[str, Any]) -> Iterable[object]:
        return document.get("log_history") or ()


class AllResults(_Document):
    """The `Trainer` merges each split's results into it, over those of earlier runs."""

    def _rows(self, document: dict[str, Any]) -> Iterable[object]:
        older, newer = set[str](), {"epoch"}
        for file in self.path.parent.glob("*_results.json"):
            if file != self.path and (results := read_json(file, dict[str, Any])):
                (older if file.stat().st_mtime_ns < self.began_ns else newer).update(results)
        stale = older - newer
        own = {name: value for name, value in document.items() if name not in stale}
        return [{"epoch": 0, **own}]  # An evaluation alone has no epoch.
