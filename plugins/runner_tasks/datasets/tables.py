"""Tables of paths, in text or in Parquet, as lists of image files."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from runner import Download, File, Refused
from runner_tasks.datasets import parquet
from runner_tasks.datasets.annotations import MASKS
from runner_tasks.datasets.columns import (
    URL,
    BadTable,
    Cells,
    Columns,
    as_json,
    path_column,
    path_reader,
)
from runner_tasks.datasets.download_rules import Limits
from runner_tasks.datasets.files import Listing, Row, extension, is_missing, look_up
from runner_tasks.datasets.labels import Tag, as_number, named_tags, some
from runner_tasks.datasets.lists import ADVICE, Table, read_text
from runner_tasks.datasets.splits import splits_of_files
from runner_tasks.imaging.formats import EXTENSIONS

_ROWS_SAMPLED = 1000
_MASK_COLUMN = re.compile(r"mask|seg|annotation|label", re.IGNORECASE)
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
    download: Limits | None = None


def read_tables(files: Sequence[File], options: Options) -> Listing:
    """Lists the rows of each table in turn. Raises Refused, with the line, if one is unclear."""
    listing = Listing()
    for file, split in zip(files, splits_of_files(file.name for file in files), strict=True):
        folder = options.root or (file.path and file.path.parent)
        if not folder and not options.download:
            raise _not_local(file)
        with _naming(file):
            own = _read(file, str(folder or ""), split, options)
            if not own.rows:
                raise BadTable("it lists no images; each line should be a path and a label")
        if listing.rows and own.has_urls != listing.has_urls:
            raise Refused(f"of {files[0]} and {file}, one lists URLs and one paths; give one kind")
        listing.has_urls = own.has_urls
        listing.rows += own.rows
        listing.class_lists += own.class_lists
        listing.warnings += own.warnings
        listing.label_source = listing.label_source or own.label_source
    return listing


def read_metadata(file: File, options: Options) -> Listing | None:
    """Lists the rows of Hugging Face's `metadata.*`, or returns None for another kind of file."""
    if extension(file.name) == "parquet":
        names = next(parquet.rows(file), (0, {}))[1] if parquet.is_readable(file) else ()
        has_paths = any(name.endswith("file_name") for name in names)
    else:
        with file.open() as stream:
            has_paths = b"file_name" in stream.read(1 << 16).lower()
    if not has_paths:
        return None
    with _naming(file):
        own = replace(options, is_metadata=True)
        return _read(file, file.location.rpartition("/")[0], None, own)


def _read(file: File, folder: str, split: str | None, options: Options) -> Listing:
    def exists(path: str) -> bool:
        return not is_missing(look_up(folder, path))

    if extension(file.name) == "parquet":
        table = Table(parquet.rows(copy := Download.copy_of(file)), unit="row")
        return _list(table, file, folder, split, options, parquet.class_names(copy))
    with file.open() if file.path else io.BytesIO(file.read_bytes()) as stream:
        table = read_text(stream, exists, options.image, options.label, options.is_metadata)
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
    image = options.image or ("path" if table.is_list else _image_column(first, options))
    path_of = path_reader(image, list(first))
    has_urls = _has_urls([path_of(dict(cells)) for _, cells in head], options)
    if not (has_urls or folder):
        raise _not_local(file)
    others = [] if has_urls else _file_columns(first, image, head, folder)
    columns = Columns.choose(first, options.label, [n for n in class_names if n in first], [image])
    take, rows, first_lines = columns.reader(split), list[Row](), dict[Tag, int]()
    for number, cells in chain(head, table.rows):
        try:
            if not (path := path_of(cells)) and not has_urls:
                raise ValueError("names no image")
            tag, caption = take(cells)
        except ValueError as error:
            raise BadTable(f"{table.unit} {number} {error}") from None
        first_lines.setdefault(tag, number)
        companions = _companions(cells, others, folder) if others else ()
        rows.append(Row(path, folder, tag, as_json(cells), caption, companions))
    _check_labels(first_lines, table, options.has_classes)
    if not (options.is_metadata or has_urls) and all(is_missing(row.image) for row in rows):
        raise BadTable(
            f"none of its images exists; {table.unit} {head[0][0]} stands for {rows[0].image}. "
            f"Paths come first on a line, and start at the table's folder or at data.root; {ADVICE}"
        )

    listing, where = Listing(rows, has_urls=has_urls), ".".join(columns.label)
    has_a_use = where or columns.caption or options.is_metadata or has_urls or others
    if any(tag.label is not None for tag in first_lines):
        listing.label_source = "the list" if table.is_list else f"the column {where}"
    elif not has_a_use and len(first) > 1 + bool(columns.split):
        listing.warnings.append(
            f"{file} has no labels unless data.label names one of {some(first)}"
        )
    _name_labels(listing, first_lines, class_names.get(where))
    return listing


def _name_labels(listing: Listing, tags: Iterable[Tag], classes: dict[str, int] | None) -> None:
    if classes:
        listing.class_lists.append(classes)
        named = named_tags(tags, classes)
        for row in listing.rows:
            row.tag = named[row.tag]


def _not_local(file: File) -> Refused:
    advice = "say where its images lie with data.root, or fetch its URLs with data.download=true"
    return Refused(f"{file} isn't a local file; {advice}")


def _image_column(first: Cells, options: Options) -> str:
    if options.is_metadata:
        files = [name for name in first if name.lower().endswith("file_name")]
        for wanted in ("file_name", "image_file_name"):
            if found := [name for name in files if name.lower() == wanted]:
                return found[0]
        if len(found := [name for name in files if not _MASK_COLUMN.search(name)]) == 1:
            return found[0]
    return path_column(first, prefers_urls=bool(options.download))


def _has_urls(paths: Sequence[str], options: Options) -> bool:
    """Raises BadTable for URLs unless the user asked for them."""
    urls = sum(bool(URL.match(path)) for path in paths)
    if options.is_metadata or 2 * urls <= sum(map(bool, paths)):
        return False
    if not options.download:
        raise BadTable("its images are URLs; data.download=true fetches them")
    return True


def _file_columns(
    first: Cells, image: str, head: Sequence[tuple[int, Cells]], folder: str
) -> list[str]:
    """Returns the columns such as `mask_file_name`, by which Hugging Face names further images."""

    def is_image(cell: object) -> bool:
        named = isinstance(cell, str) and extension(cell) in EXTENSIONS
        return named and not is_missing(look_up(folder, str(cell)))

    names = [n for n in first if n.lower().endswith("_file_name") and n.lower() != image.lower()]
    return [name for name in names if any(is_image(cells.get(name)) for _, cells in head)]


def _companions(cells: Cells, names: Sequence[str], folder: str) -> tuple[tuple[str, File], ...]:
    """Makes `mask_file_name` the field `mask.png`, and notes in the row which fields are masks."""
    found = []
    for name in filter(cells.get, names):
        file = look_up(folder, str(cells[name]))
        start = re.sub(r"\W", "_", name.lower().removesuffix("_file_name"))
        found.append((f"{start}.{extension(file.name)}", file))
        if _MASK_COLUMN.search(name):
            cells.setdefault(MASKS, []).append(found[-1][0])
    return tuple(found)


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
