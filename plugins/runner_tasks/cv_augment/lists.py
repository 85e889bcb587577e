"""List files: a line for each image, with its path and its label."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runner_tasks.imaging.formats import EXTENSIONS

UNLABELLED = -1

_MAX_LINE = 8192
_GAP = r"[\s,;|]"
_NUMBER = r"[-+]?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?"
# A path may hold any separator, so it ends at its closing quote or at its last image extension.
_LINES = (
    re.compile(rf'"(?P<quoted>(?:[^"]|"")+)"(?:{_GAP}+(?P<label>.+))?'),
    re.compile(rf"(?P<path>.+\.(?:{'|'.join(EXTENSIONS)}))(?:{_GAP}+(?P<label>.+))?", re.I),
    re.compile(rf"(?P<path>.*[^\s,;|]){_GAP}+(?P<label>{_NUMBER})"),
)
_PATH_COLUMN = re.compile(r"(?:image|img|file)?[ _]?(?:path|file|filename|name)|image|img", re.I)
_LABEL_COLUMN = re.compile(r"(?:label|class|cls|target|category)(?:[ _]?(?:id|idx|index))?", re.I)


class Line(NamedTuple):
    number: int
    path: str
    label: str | None


class _Columns(NamedTuple):
    """What a header says of a table that is more than a path and then a label."""

    delimiter: str
    path: int
    label: int
    width: int

    def line(self, number: int, row: str) -> Line | None:
        cells = _cells(row, self.delimiter)
        if len(cells) != self.width or not cells[self.path]:
            return None
        return Line(number, cells[self.path], cells[self.label] or None)


def parse_list(text: str) -> Iterator[Line]:
    """Raises ValueError with the line's number. Comments, empty rows and a header are skipped."""
    started, columns = False, None
    for number, row in enumerate(text.splitlines(), 1):
        bare = row.strip().strip(" \t,;|")
        if not bare or bare.startswith("#"):
            continue
        if len(row) > _MAX_LINE:
            raise ValueError(f"line {number} has over {_MAX_LINE:,} characters")
        if line := columns.line(number, row) if columns else _path_then_label(number, bare):
            yield line
        elif started:
            wanted = f"the header's {columns.width} columns" if columns else "a path and a label"
            raise ValueError(f"line {number} should be {wanted}, not {bare[:80]!r}")
        else:
            columns = _columns_of(row)
        started = True


def labels_of(lines: Sequence[Line]) -> tuple[list[int], dict[str, int]]:
    """Each line's label, and the classes if the labels are names: these are numbered in order."""
    firsts = {line.label: line.number for line in reversed(lines) if line.label is not None}
    numbers = {label: found for label in firsts if (found := as_number(label)) is not None}
    names = sorted(firsts.keys() - numbers.keys())
    for name in sorted(names, key=firsts.__getitem__):
        if numbers or re.search(r"^[-+\d.eE\s]*\d$|[,;|\t]", name):
            kind = "a whole number, like the others" if numbers else "one whole number or name"
            raise ValueError(
                f"line {firsts[name]} has the label {name[:80]!r}; it should be {kind}"
            )
    classes = {name: number for number, name in enumerate(names)}
    known = numbers or classes
    return [UNLABELLED if line.label is None else known[line.label] for line in lines], classes


def as_number(label: str) -> int | None:
    """pandas may save a whole number as `3.0`, and numpy as `3.0e+00`."""
    if re.fullmatch(r"[-+]?[0-9]{1,18}", label):
        return int(label)
    if re.fullmatch(_NUMBER, label) and (value := float(label)).is_integer() and abs(value) < 2**53:
        return int(value)
    return None


def _path_then_label(number: int, row: str) -> Line | None:
    for pattern in _LINES:
        if match := pattern.fullmatch(row):
            path = match.groupdict().get("path") or match["quoted"].replace('""', '"')
            label = (match["label"] or "").strip('" ')
            if path.rpartition(".")[2].lower() in EXTENSIONS or as_number(label) is not None:
                return Line(number, path, label or None)
    return None


def _columns_of(header: str) -> _Columns | None:
    for delimiter in "\t;,| ":
        names = _cells(header, delimiter)
        paths, labels = (
            [at for at, name in enumerate(names) if pattern.fullmatch(name)]
            for pattern in (_PATH_COLUMN, _LABEL_COLUMN)
        )
        if len(paths) == len(labels) == 1:
            plain = paths == [0] and len(list(filter(None, names))) == 2
            return None if plain else _Columns(delimiter, paths[0], labels[0], len(names))
    return None


def _cells(row: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([row], delimiter=delimiter))]
