"""Tables in text: CSV with any separator, JSON Lines, and lists of `path label` lines."""

import csv
import io
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, filterfalse, islice
from operator import itemgetter
from typing import IO, NamedTuple

import msgspec

from runner_tasks.datasets.columns import (
    CAPTION_COLUMNS,
    LABEL_COLUMN,
    PATH_COLUMN,
    BadTable,
    Cells,
    path_reader,
)
from runner_tasks.datasets.files import extension
from runner_tasks.datasets.labels import NUMBER, as_number, some
from runner_tasks.imaging.formats import EXTENSIONS

ADVICE = "for other columns, give data.image and data.label, by name or by number from 1"

_MAX_LINE = 8192
_PADDING = " \t\r\n,;|"
_GAP = r"[\s,;|]"
# A path may hold any separator, so it ends at its closing quote or at its last image extension.
_QUOTED = re.compile(rf'"((?:[^"]|"")+)"(?:{_GAP}+(.+))?')
_UNQUOTED = re.compile(rf"(.+\.(?:{'|'.join(EXTENSIONS)}))(?:{_GAP}+(.+))?", re.I)
_NUMBERED = re.compile(rf"(.*[^\s,;|]){_GAP}+({NUMBER})")

Lines = Iterator[tuple[int, str]]
Exists = Callable[[str], bool]
"""Takes a path from the table, and returns whether that file is there."""


class Table(NamedTuple):
    rows: Iterator[tuple[int, Cells]]
    """Each with the number of its line."""
    is_list: bool = False
    """Whether each line was taken as a `path` and then a `label`, whatever a header said."""
    unit: str = "line"
    """What its rows' numbers count."""


def read_text(stream: IO[bytes], exists: Exists, image: str | None, label: str | None) -> Table:
    """Reads a table in UTF-8. Comments and empty rows are skipped."""
    lines = enumerate(io.TextIOWrapper(stream, "utf-8-sig", newline=""), 1)
    start = next(((n, line) for n, line in lines if not _is_blank(line, exists)), None)
    if start is None:
        return Table(iter(()))
    first = start[1].strip(" \r\n")
    if re.match(r'\[?\s*\{\s*"|[\[{]$', first):
        return Table(_json_rows(chain([start], lines)))
    if len(first) > _MAX_LINE and not (image or label):
        raise BadTable(f"line {start[0]} has over {_MAX_LINE:,} characters")
    separator = _separator(first)
    cells = _cells(first, separator)
    if image or label:
        if _is_header(cells, exists, image, label):
            return Table(_csv_rows(lines, separator, cells, exists))
        return Table(_csv_rows(chain([start], lines), separator, [""] * len(cells), exists))
    if _path_and_label(first.strip(_PADDING), exists) and not _names_columns(cells, exists):
        return Table(_list_rows(chain([start], lines), exists), is_list=True)
    ahead = list(islice(lines, 10))
    lines = chain(ahead, lines)  # type: ignore[assignment]
    second = next((line for _, line in ahead if not _is_blank(line, exists)), "")
    if _heads_a_table(cells, separator, second):
        return Table(_csv_rows(lines, separator, cells, exists))
    return Table(_list_rows(lines, exists, cells), is_list=True)


def _json_rows(lines: Lines) -> Iterator[tuple[int, Cells]]:
    for number, line in lines:
        if line.isspace():
            continue
        try:
            try:
                row = msgspec.json.decode(line)
            except ValueError:  # Python itself writes NaN, which is not JSON
                row = json.loads(line)
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise BadTable(f"line {number} should be one JSON object, not {line.strip()[:80]!r}")
        yield number, row


def _csv_rows(
    lines: Lines, separator: str, header: list[str], exists: Exists
) -> Iterator[tuple[int, Cells]]:
    names = [name or str(number) for number, name in enumerate(header, 1)]
    if len(set(names)) < len(names):
        raise BadTable(f"its header has a name twice: {some(names)}")
    width = len(names)
    for number, cells in _records(lines, separator):
        if not "".join(cells).strip() or (
            cells[0][:1] == "#" and not _is_data(cells, width, exists)
        ):
            continue
        if len(cells) != width and (len(cells) < width or "".join(cells[width:]).strip()):
            whose = "the header's" if any(header) else "the first line's"
            found = separator.join(cells)[:80]
            advice = "; remove any title above the table" if width == 1 else ""
            raise BadTable(
                f"line {number} should be {whose} {width} columns, not {found!r}{advice}"
            )
        yield number, dict(zip(names, map(str.strip, cells)))  # noqa: B905 (a keyword is slow)


def _records(lines: Lines, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yields CSV's records. A quote that is never closed is an error, or it would swallow rows."""
    last, done = deque[tuple[int, str]](maxlen=1), 0
    texts = map(itemgetter(1), filterfalse(last.append, lines))  # it remembers the last line
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        try:
            for cells in reader:
                done = reader.line_num
                yield last[0][0], cells
            return
        except csv.Error as error:
            number, line = last[0]
            if (taken := reader.line_num - done) > 1 or "expected after" not in str(error):
                place = f"line {number - taken + 1}"
                raise BadTable(f"{place} is not CSV ({error}); check its quotes") from None
            done += 1
            # Text follows a closing quote. In TSV, such quotes are part of the text.
            yield number, _cells(line, separator, quoted=separator != "\t", trimmed=False)


def _list_rows(
    lines: Lines, exists: Exists, header: Iterable[str] = ()
) -> Iterator[tuple[int, Cells]]:
    for number, line in lines:
        if len(line) > _MAX_LINE:
            raise BadTable(f"line {number} has over {_MAX_LINE:,} characters")
        bare = line.strip().strip(_PADDING)
        if not bare or (bare[0] == "#" and _is_blank(bare, exists)):
            continue
        if not (found := _path_and_label(bare, exists)):
            names = list(filter(None, header))
            has = f" (the first line, taken as the header, has {some(names)})" if names else ""
            raise BadTable(
                f"line {number} should be a path and a label, not {bare[:80]!r}; {ADVICE}{has}"
            )
        yield number, {"path": found[0], "label": found[1]}


def _path_and_label(line: str, exists: Exists) -> tuple[str, str] | None:
    for pattern in (_QUOTED, _UNQUOTED, _NUMBERED):
        if match := pattern.fullmatch(line):
            path = match[1].replace('""', '"') if pattern is _QUOTED else match[1]
            label = (match[2] or "").strip('" ')
            if (
                pattern is _UNQUOTED
                or extension(path) in EXTENSIONS
                or as_number(label) is not None
            ):
                return path, label
    path, *rest = re.split(rf"{_GAP}+", line, maxsplit=1)
    return (path.strip('"'), "".join(rest).strip('" ')) if exists(path.strip('"')) else None


def _is_blank(line: str, exists: Exists) -> bool:
    """Returns whether a line is empty or a comment. `#1.jpg 3` is none if that image is there."""
    bare = line.strip().strip(_PADDING)
    if not bare.startswith("#"):
        return not bare or bare == "sep="  # Excel's hint
    found = _path_and_label(bare[:_MAX_LINE], exists)
    return not (found and exists(found[0]))


def _is_data(cells: list[str], width: int, exists: Exists) -> bool:
    """Returns whether a row that starts with `#` is more than a comment."""
    paths = [cell for cell in cells if extension(cell) in EXTENSIONS]
    return len(cells) == width and (any(map(exists, paths)) if paths else " " not in cells[0])


def _is_header(cells: list[str], exists: Exists, image: str | None, label: str | None) -> bool:
    wanted = [*(re.findall(r"\{([^}:]*)", image or "") or [image]), label]
    if not all(name.isdecimal() for name in wanted if name):
        return True
    if any(extension(cell) in EXTENSIONS or re.fullmatch(NUMBER, cell) for cell in cells):
        return False
    row = {str(number): cell for number, cell in enumerate(cells, 1)}
    return not exists(path_reader(image or "1", list(row))(row))


def _names_columns(cells: list[str], exists: Exists) -> bool:
    """Returns whether a line that could be a path and a number, like `path,x,1`, is a header."""
    return len(cells) > 2 and any(PATH_COLUMN.fullmatch(c) and not exists(c) for c in cells[:1])


def _heads_a_table(header: list[str], separator: str, second: str) -> bool:
    """Returns whether a header's rows are more than a path and then a label."""
    paths = [number for number, name in enumerate(header) if PATH_COLUMN.fullmatch(name)]
    if len(header) <= 2:
        return paths == [1] or header[-1].lower() in (*CAPTION_COLUMNS, "split")
    if len(paths) == 1 and any(map(LABEL_COLUMN.fullmatch, header)):
        return True
    goes_on = second.count('"') % 2 == 1
    return separator != " " and (
        goes_on or len(_cells(second, separator, trimmed=False)) >= len(header)
    )


def _separator(line: str) -> str:
    unquoted = re.sub(r'"[^"]*"', "", line)
    commonest = max(";,|", key=unquoted.count)
    return "\t" if "\t" in unquoted else commonest if commonest in unquoted else " "


def _cells(line: str, separator: str, quoted: bool = True, trimmed: bool = True) -> list[str]:
    """Returns one line's cells, if `trimmed` without the empty ones at its end."""
    reader = csv.reader(
        [line],
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    cells = [cell.strip() for cell in next(reader)]
    while trimmed and len(cells) > 1 and not cells[-1]:
        cells.pop()
    return cells
