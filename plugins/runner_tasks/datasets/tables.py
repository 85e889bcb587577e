"""Tables of paths, in text or in Parquet, as lists of image files."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from runner import File, Refused
from runner_tasks.datasets import parquet
from runner_tasks.datasets.columns import (
    BadTable,
    Cells,
    Columns,
    as_json,
    path_column,
    path_reader,
)
from runner_tasks.datasets.files import Listing, Row, extension, is_missing, look_up
from runner_tasks.datasets.labels import Tag, as_number, named_tags, some
from runner_tasks.datasets.lists import ADVICE, Table, read_text
from runner_tasks.datasets.splits import splits_of_files

_ROWS_SAMPLED = 1000
_FRACTION = re.compile(r"^[-+\d.eE\s]*\d$")
_MORE_COLUMNS = re.compile(r"[,;|\t]|(?:\s[-+]?[\d.]+){2}$")


@dataclass(frozen=True)
class Options:
    """The user's keys that say how to read a table."""

    image: str | None = None
    label: str | None = None
    root: Path | None = None
    has_classes: bool = False
    """Whether data.classes is given, so that a number may be a class's name."""
    is_metadata: bool = False
    """Whether the table only adds to images that are listed anyway."""


def read_tables(files: Sequence[File], options: Options) -> Listing:
    """Lists the rows of each table in turn. Raises Refused, with the line, if one is unclear."""
    listing = Listing()
    for file, split in zip(files, splits_of_files(file.name for file in files), strict=True):
        if not (folder := options.root or (file.path and file.path.parent)):
            raise Refused(f"{file} isn't a local file; say where its images lie with data.root")
        with _naming(file):
            own = _read(file, str(folder), split, options)
            if not own.rows:
                raise BadTable("it lists no images; each line should be a path and a label")
        listing.rows += own.rows
        listing.class_lists += own.class_lists
        listing.warnings += own.warnings
        listing.label_source = listing.label_source or own.label_source
    return listing


def read_metadata(file: File, options: Options) -> Listing | None:
    """Lists the rows of Hugging Face's `metadata.*`, or returns None for another kind of file."""
    if extension(file.name) == "parquet":
        has_paths = (
            parquet.is_readable(file) and "file_name" in next(parquet.rows(file), (0, {}))[1]
        )
    else:
        with file.open() as stream:
            has_paths = b"file_name" in stream.read(1 << 16).lower()
    if not has_paths:
        return None
    with _naming(file):
        own = replace(options, image=options.image or "file_name", is_metadata=True)
        return _read(file, file.location.rpartition("/")[0], None, own)


def _read(file: File, folder: str, split: str | None, options: Options) -> Listing:
    def exists(path: str) -> bool:
        return not is_missing(look_up(folder, path))

    if extension(file.name) == "parquet":
        table = Table(parquet.rows(file), unit="row")
        return _list(table, file, folder, split, options, parquet.class_names(file))
    with file.open() if file.path else io.BytesIO(file.read_bytes()) as stream:
        table = read_text(stream, exists, options.image, options.label)
        return _list(table, file, folder, split, options, {})


def _list(
    table: Table,
    file: File,
    folder: str,
    split: str | None,
    options: Options,
    class_names: Mapping[str, dict[str, int]],
) -> Listing:
    if not (head := list(islice(table.rows, _ROWS_SAMPLED))):
        return Listing()
    first = _first_cells(cells for _, cells in head)
    image = options.image or ("path" if table.is_list else path_column(first))
    path_of = path_reader(image, list(first))
    columns = Columns.choose(first, options.label, [n for n in class_names if n in first], [image])
    take, rows, first_lines = columns.reader(split), list[Row](), dict[Tag, int]()
    for number, cells in chain(head, table.rows):
        try:
            if not (path := path_of(cells)):
                raise ValueError("names no image")
            tag, caption = take(cells)
        except ValueError as error:
            raise BadTable(f"{table.unit} {number} {error}") from None
        first_lines.setdefault(tag, number)
        rows.append(Row(path, folder, tag, as_json(cells), caption))
    _check_labels(first_lines, table, options.has_classes)
    if not options.is_metadata and all(is_missing(row.image) for row in rows):
        raise BadTable(
            f"none of its images exists; {table.unit} {head[0][0]} stands for {rows[0].image}. "
            f"Paths come first on a line, and start at the table's folder or at data.root; {ADVICE}"
        )

    listing, where = Listing(rows), ".".join(columns.label)
    if any(tag.label is not None for tag in first_lines):
        listing.label_source = "the list" if table.is_list else f"the column {where}"
    elif not (where or columns.caption or options.is_metadata) and len(first) > 1 + bool(
        columns.split
    ):
        listing.warnings.append(
            f"{file} has no labels unless data.label names one of {some(first)}"
        )
    if classes := class_names.get(where):
        listing.class_lists.append(classes)
        named = named_tags(first_lines, classes)
        for row in rows:
            row.tag = named[row.tag]
    return listing


def _first_cells(rows: Iterable[Cells]) -> Cells:
    """Returns each column's first value. In JSON Lines, a row may leave a column out."""
    first: Cells = {}
    for cells in rows:
        first |= {name: cell for name, cell in cells.items() if first.get(name) is None}
    return first


def _check_labels(first_lines: Mapping[Tag, int], table: Table, has_classes: bool) -> None:
    """Refuses a label that is likely a mistake: a name among numbers, a fraction, more columns."""
    labels = [(tag.label, line) for tag, line in first_lines.items() if isinstance(tag.label, str)]
    numbers = any(as_number(label) is not None for label, _ in labels)
    for label, line in () if has_classes else labels:
        odd = numbers or _FRACTION.search(label) or (table.is_list and _MORE_COLUMNS.search(label))
        if odd and as_number(label) is None:
            kind = "a whole number, like the others" if numbers else "one whole number or name"
            advice = ADVICE if table.is_list else "if it is a class's name, give data.classes"
            raise BadTable(
                f"{table.unit} {line} has the label {label[:80]!r}; it should be {kind}; {advice}"
            )


@contextmanager
def _naming(file: File) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise Refused(f"{file} is no image, tar, Parquet file or table in UTF-8") from None
    except (BadTable, csv.Error) as error:
        raise Refused(f"{file}: {error}") from None
