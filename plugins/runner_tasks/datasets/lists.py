"""Tables in text: CSV with any separator, JSON Lines, and lists of `path label` lines."""

import csv
import io
import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import IO, NamedTuple

import msgspec

from runner_tasks.datasets.columns import (
    CAPTION_COLUMNS,
    LABEL_COLUMN,
    PATH_COLUMN,
    URL,
    URL_COLUMN,
    BadTable,
    Cells,
    path_reader,
)
from runner_tasks.datasets.files import extension
from runner_tasks.datasets.labels import NUMBER, as_number, some
from runner_tasks.imaging.formats import EXTENSIONS

ADVICE = "for other columns, give data.image and data.label, by name or by number from 1"

_MAX_LINE, _LINES_AHEAD = 8192, 20
_PADDING = " \t\r\n,;|"
_GAP = r"[\s,;|]"
# A path may hold any separator, so it ends at its closing quote or at its last image extension.
_QUOTED = re.compile(rf'"((?:[^"]|"")+)"(?:{_GAP}+(.+))?')
_UNQUOTED = re.compile(rf"(.+\.(?:{'|'.join(EXTENSIONS)}))(?:{_GAP}+(.+))?", re.I)
_AFTER_IMAGE = re.compile(rf"\.(?:{'|'.join(EXTENSIONS)})[,;|]", re.I)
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


def read_text(
    stream: IO[bytes],
    exists: Exists,
    image: str | None,
    label: str | None,
    has_header: bool = False,
) -> Table:
    """Reads a table in UTF-8. Comments, empty rows and titles above a header are skipped."""
    lines: Lines = enumerate(io.TextIOWrapper(stream, "utf-8-sig", newline=""), 1)
    start = next(((n, line) for n, line in lines if not _is_blank(line, exists)), None)
    if start is None:
        return Table(iter(()))
    if re.match(r'\[?\s*\{\s*"|[\[{]$', start[1].strip(" \r\n")):
        return Table(_json_rows(chain([start], lines)))
    if len(start[1].strip(" \r\n")) > _MAX_LINE and not (image or label or has_header):
        raise BadTable(f"line {start[0]} has over {_MAX_LINE:,} characters")
    start, *ahead = _without_titles([start, *islice(lines, _LINES_AHEAD)], exists, image, label)
    lines, first = chain(ahead, lines), start[1].strip(" \r\n")
    second = next((line for _, line in ahead if not _is_blank(line, exists)), "")
    separator = _separator(first)
    cells = _cells(first, separator)
    if not has_header and (urls := _url_table(start, second, lines, exists, bool(image or label))):
        return urls
    if image or label or has_header:
        if has_header or _is_header(cells, exists, image, label):
            return Table(_csv_rows(lines, separator, cells, exists))
        return Table(_csv_rows(chain([start], lines), separator, [""] * len(cells), exists))
    if _path_and_label(first.strip(_PADDING), exists) and not _names_columns(cells, exists):
        return Table(_list_rows(chain([start], lines), exists), is_list=True)
    if _heads_a_table(cells, separator, second):
        return Table(_csv_rows(lines, separator, cells, exists))
    return Table(_list_rows(lines, exists, cells), is_list=True)


def _without_titles(
    head: list[tuple[int, str]], exists: Exists, image: str | None, label: str | None
) -> list[tuple[int, str]]:
    """Drops all but the last header before the first row of data."""
    wanted = {name.lower() for name in _wanted_columns(image, label) if not name.isdecimal()}
    if (image or label) and not wanted:
        return head
    header, names_images = 0, False
    for place, (_, line) in enumerate(head):
        if _is_blank(line, exists):
            continue
        cells = _cells(line[:_MAX_LINE], _separator(line))
        is_data = any(extension(c) in EXTENSIONS or URL.match(c) or exists(c) for c in cells)
        if is_data or line.count('"') % 2:
            between = [each for each in head[header + 1 : place] if not _is_blank(each[1], exists)]
            if names_images and all(_is_subheader(text, cells) for _, text in between):
                return [each for each in head[header:] if each not in between]
            break
        names = {cell.lower() for cell in cells}
        named = any(PATH_COLUMN.fullmatch(name) or URL_COLUMN.fullmatch(name) for name in names)
        if wanted <= names if wanted else named:
            header, names_images = place, "{" not in (image or "")
    return head[header:]


def _is_subheader(line: str, row: list[str]) -> bool:
    """Says whether a line has a word, such as a type or a translation, above a row's image."""
    cells = _cells(line[:_MAX_LINE], _separator(line))
    above = (c for c, below in zip(cells, row, strict=False) if extension(below) in EXTENSIONS)
    return any(re.fullmatch(r"[^\d./\\]+", cell) for cell in above)


def _url_table(
    start: tuple[int, str], second: str, lines: Lines, exists: Exists, is_numbered: bool
) -> Table | None:
    """Reads URLs alone, or beside a caption or label without a header, as CC3M has them."""
    first = start[1].strip()
    if URL_COLUMN.fullmatch(first.strip(_PADDING + '"')) or _is_one_url(first):
        rows = chain([start] if URL.search(first) else [], lines)
        urls = ((n, line.strip().strip('"')) for n, line in rows if not _is_blank(line, exists))
        return Table((number, {"url": url}) for number, url in urls)
    separator = (
        "\t" if "\t" in first else " " if _is_one_url(first.split()[0]) else _separator(first)
    )
    cells = _cells(start[1], separator, quoted=separator != "\t", trimmed=False)
    while len(cells) > 2 and not cells[-1]:
        cells.pop()
    is_url = [bool(URL.match(cell.strip('"'))) for cell in cells]
    if exists(cells[0]):
        return None
    if not any(is_url):
        header = _cells(first, separator)
        is_table = any(map(URL_COLUMN.fullmatch, header)) and "://" in second
        has_urls = re.search(r"(?:^|\t)https?://", second)
        if has_urls and not is_table and _separator(first) != _separator(second):
            raise BadTable(f"line {start[0]}, {first[:80]!r}, is no row or header; remove it")
        return Table(_csv_rows(lines, separator, header, exists)) if is_table else None
    names = [""] * len(cells)
    if sorted(is_url) == [False, True] and not is_numbered:
        others = [cells[is_url.index(False)], *_cells(second, separator)[is_url.index(False) :][:1]]
        other = "caption" if None in map(as_number, others) else "label"
        names = ["url" if found else other for found in is_url]
    return Table(_csv_rows(chain([start], lines), separator, names, exists))


def _is_one_url(line: str) -> bool:
    """A URL may hold commas, but none follows its image's extension."""
    return bool(re.fullmatch(r'"?https?://[^\s"]+"?', line, re.I)) and not _AFTER_IMAGE.search(line)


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
    for number, cells in _records(lines, separator, width):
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


def _records(lines: Lines, separator: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """Yields CSV's records. A quote never swallows rows: in TSV it is text, and else an error."""
    taken, again = list[tuple[int, str]](), deque[tuple[int, str]]()

    def texts() -> Iterator[str]:
        while line := (again.popleft() if again else next(lines, None)):
            taken.append(line)
            yield line[1]

    while True:
        problem = "a quote that it opens takes in the rows after it"
        try:
            for cells in csv.reader(
                texts(), delimiter=separator, skipinitialspace=True, strict=True
            ):
                if len(taken) > 1 and _are_rows(taken, separator, width):
                    break
                yield taken[-1][0], cells
                taken.clear()
            else:
                return
        except csv.Error as error:
            problem = str(error)
        number, line = taken[0]
        is_one_line = len(taken) == 1 and "expected after" in problem
        is_unquoted = separator == "\t" and line.count("\t") >= width - 1
        if not (is_one_line or (is_unquoted and _are_rows(taken[:2], separator, width))):
            raise BadTable(f"line {number} is not CSV ({problem}); check its quotes")
        yield number, _cells(line, separator, quoted=separator != "\t", trimmed=False)
        again.extendleft(reversed(taken[1:]))
        taken.clear()


def _are_rows(lines: list[tuple[int, str]], separator: str, width: int) -> bool:
    """Returns whether lines that quotes would join each have the look of a row."""
    rows = [line.strip("\r\n").split(separator) for _, line in lines if line.strip()]
    if separator == "\t":
        return width > 1 and all(len(cells) >= width for cells in rows[:2])
    stripped = ([cell.strip('" ') for cell in cells] for cells in rows if len(cells) >= width)
    return sum(any(extension(c) in EXTENSIONS or URL.match(c) for c in r) for r in stripped) > 1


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
    if re.search(r"\thttps?://", bare):  # a caption that starts with a hashtag
        return False
    found = _path_and_label(bare[:_MAX_LINE], exists)
    return not (found and exists(found[0]))


def _is_data(cells: list[str], width: int, exists: Exists) -> bool:
    """Returns whether a row that starts with `#` is more than a comment."""
    if len(cells) == width and any(map(URL.match, cells[1:])):
        return True
    paths = [cell for cell in cells if extension(cell) in EXTENSIONS]
    return len(cells) == width and (any(map(exists, paths)) if paths else " " not in cells[0])


def _wanted_columns(image: str | None, label: str | None) -> list[str]:
    return list(filter(None, [*(re.findall(r"\{([^}:]*)", image or "") or [image]), label]))


def _is_header(cells: list[str], exists: Exists, image: str | None, label: str | None) -> bool:
    if not all(name.isdecimal() for name in _wanted_columns(image, label)):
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
    if all(name.lower().endswith("_file_name") for name in header):
        return True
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
