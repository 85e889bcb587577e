"""List files: a line for each image, with its path and then its label."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runner_tasks.imaging.formats import EXTENSIONS

UNLABELLED = -1

_GAP = r"[\s,;|]"
_NUMBER = r"[-+]?[0-9]{1,18}(?:\.0*)?"
_MAX_LINE = 8192
# A path may hold any separator, so it ends at its closing quote or at its last image extension.
_LINES = (
    re.compile(rf'"(?P<quoted>(?:[^"]|"")+)"(?:{_GAP}+(?P<label>.+))?'),
    re.compile(rf"(?P<path>.+\.(?:{'|'.join(EXTENSIONS)}))(?:{_GAP}+(?P<label>.+))?", re.I),
    re.compile(rf"(?P<path>.*[^\s,;|]){_GAP}+(?P<label>{_NUMBER})"),
)


class Line(NamedTuple):
    number: int
    path: str
    label: str | None


def parse_list(text: str) -> Iterator[Line]:
    """Raises ValueError with the line's number. Comments, empty rows and a header are skipped."""
    headed = False
    for number, padded in enumerate(text.splitlines(), 1):
        row = padded.strip().strip(" \t,;|")
        line = _parsed(number, row) if len(row) <= _MAX_LINE else None
        if not row or row.startswith("#"):
            continue
        if line and (_has_extension(line.path) or as_number(line.label or "") is not None):
            yield line
        elif headed:
            raise ValueError(f"line {number} should be a path and a label, not {row[:80]!r}")
        headed = True


def labels_of(lines: Sequence[Line]) -> tuple[list[int], dict[str, int]]:
    """Each line's label, and the classes if the labels are names: these are numbered in order."""
    labelled = [(line.number, line.label) for line in lines if line.label is not None]
    numbered = any(as_number(label) is not None for _, label in labelled)
    for number, label in labelled:
        if as_number(label) is None and (numbered or re.search(r"^[-+\d.\s]*$|[,;|\t]", label)):
            kind = "a whole number, like the others" if numbered else "one whole number or name"
            raise ValueError(f"line {number} has the label {label[:80]!r}, which should be {kind}")
    names = sorted({label for _, label in labelled})
    numbers = {name: (as_number(name) or 0) if numbered else n for n, name in enumerate(names)}
    labels = [UNLABELLED if line.label is None else numbers[line.label] for line in lines]
    return labels, {} if numbered else numbers


def as_number(label: str) -> int | None:
    """A table that has an empty cell saves its other numbers as `3.0`."""
    return int(label.partition(".")[0]) if re.fullmatch(_NUMBER, label) else None


def _parsed(number: int, row: str) -> Line | None:
    for pattern in _LINES:
        if match := pattern.fullmatch(row):
            parts = match.groupdict()
            path = parts.get("path") or parts["quoted"].replace('""', '"')
            return Line(number, path, (parts["label"] or "").strip('" ') or None)
    return None


def _has_extension(path: str) -> bool:
    return path.rpartition(".")[2].lower() in EXTENSIONS
