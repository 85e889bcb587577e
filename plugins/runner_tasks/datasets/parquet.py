"""Parquet files, as Hugging Face and img2dataset write them, read a few rows at a time."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import islice
from typing import Any

from runner import Failed, File, Refused
from runner_tasks.datasets.columns import BadTable, Cells, Columns, as_json, column, path_column
from runner_tasks.datasets.files import extension
from runner_tasks.datasets.labels import Tag, dig, numbered, some
from runner_tasks.imaging.formats import EXTENSIONS, BadImage, extension_by_content
from runner_tasks.shards.samples import Field, Sample

_IMAGES_AT_ONCE, _ROWS_AT_ONCE = 16, 4096


@dataclass(frozen=True)
class RowGroups:
    """Consecutive row groups of a file that holds images, as one block of a dataset."""

    file: File
    groups: range
    rows: range
    """Their rows' numbers in the file, from 0."""
    images: tuple[str, ...]
    """The columns of bytes: first the image, then such as become fields."""
    columns: Columns
    split: str | None
    tags: dict[Tag, Tag] = field(default_factory=dict)
    """How each tag is resolved. Rows with another are not in the split that is wanted."""

    def read(self) -> Iterator[tuple[Tag, Sample]]:
        try:
            rows, take = (
                _rows(self.file, self.groups, _IMAGES_AT_ONCE),
                self.columns.reader(self.split),
            )
            for number, cells in zip(self.rows, rows, strict=True):
                stated, caption = take(cells)
                if tag := self.tags.get(stated):
                    yield tag, self._sample(number, cells, caption)
        except Refused as error:
            raise Failed(str(error)) from None

    def count_tags(self) -> tuple[Counter[Tag], dict[Tag, str]]:
        """Returns how often each tag occurs, and the key of its first row. Reads no image."""
        counts, keys, take = Counter[Tag](), dict[Tag, str](), self.columns.reader(self.split)
        names = [*self.columns.label[:1], *filter(None, [self.columns.split])]
        rows = _rows(self.file, self.groups, _ROWS_AT_ONCE, list(dict.fromkeys(names)))
        for number, cells in zip(self.rows, rows, strict=True):
            try:
                tag = take(cells)[0]
            except ValueError as error:
                raise Refused(f"{self.file}: row {number + 1} {error}") from None
            if tag not in counts:
                keys[tag] = self._key(number)
            counts[tag] += 1
        return counts, keys

    def resolved(self, tags: dict[Tag, Tag]) -> "RowGroups":
        return replace(self, tags=tags)

    def source(self, position: int) -> File:
        return self.file

    def __str__(self) -> str:
        return str(self.file)

    def _key(self, number: int) -> str:
        name = self.file.name.rpartition(".")[0]
        return f"{name.replace('/', '_').replace('.', '_')}_{number:06}"

    def _sample(self, number: int, cells: Cells, caption: str | None) -> Sample:
        sample = Sample(self._key(number), progress=(number - self.rows.start) / len(self.rows))
        for name in self.images:
            is_first, data = name == self.images[0], cells.pop(name)
            if isinstance(data, dict):
                if is_first and data.get("path"):
                    cells.setdefault("file_name", data["path"])
                data = data["bytes"]
            if data is not None:
                sample.fields.append(Field(_field_name(None if is_first else name, data), data))
            elif is_first:
                sample.fault = BadImage("missing image", f"row {number + 1} has no bytes in {name}")
        if caption is not None:
            sample.fields.append(Field("txt", caption.encode()))
        if cells:
            sample.fields.append(Field("json", as_json(cells)))
        return sample


def is_readable(file: File) -> bool:
    return file.path is not None and find_spec("pyarrow") is not None


def row_groups(
    file: File, split: str | None, image: str | None, label: str | None, size: int
) -> list[RowGroups] | None:
    """Cuts a file into parts of about `size` rows. Returns None if it holds paths, not images."""
    with _opened(file) as table:
        schema, metadata = table.schema_arrow, table.metadata
    binary = [each.name for each in schema if _holds_bytes(each.type)]
    if not binary or (image and "{" in image):
        return None
    try:
        plain = [name for name in schema.names if name not in binary]
        first = dict.fromkeys(schema.names) | next(_rows(file, None, 1, plain), {})
        main = column(image, schema.names, "data.image") if image else None
        main = main or _image_column(file, binary, first)
        if main is None or main not in binary:
            return None
        labelled = [name for name in class_names(file) if name in first]
        columns = Columns.choose(first, label, labelled, binary)
    except BadTable as error:
        raise Refused(f"{file}: {error}") from None
    if _has_paths_only(file, metadata, main):
        return None
    images = (main, *(name for name in binary if name != main))
    parts, first_group, first_row, row = [], 0, 0, 0
    counts = [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]
    for group, (count, following) in enumerate(zip(counts, [*counts[1:], None], strict=False)):
        row += count
        if following is None or row + following - first_row > size:
            groups, rows = range(first_group, group + 1), range(first_row, row)
            parts.append(RowGroups(file, groups, rows, images, columns, split))
            first_group, first_row = group + 1, row
    return parts


def rows(file: File) -> Iterator[tuple[int, Cells]]:
    """Yields each row of a table of paths, with its number from 1."""
    return enumerate(_rows(file, None, _ROWS_AT_ONCE), 1)


def class_names(file: File) -> dict[str, dict[str, int]]:
    """Returns the classes of each column that Hugging Face's metadata describes as a ClassLabel."""
    with _opened(file) as table:
        stored = (table.schema_arrow.metadata or {}).get(b"huggingface", b"{}")
    with suppress(ValueError, TypeError, AttributeError):
        features = dig(json.loads(stored), ["info", "features"]) or {}
        names = {key: dig(feature, ["names"]) for key, feature in features.items()}
        return {key: numbered(list(map(str, found))) for key, found in names.items() if found}
    return {}


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    if not is_readable(file):
        raise Refused(f"{file} needs pyarrow; install this package with the extra `parquet`")
    # Arrow's own allocator keeps what is freed, which triples a worker's memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    import pyarrow.parquet

    with _naming_damage(f"{file} is not a whole Parquet file"):
        # Without a buffer size, a row group's column would be read whole.
        table = pyarrow.parquet.ParquetFile(
            file.location, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )
    with table:
        yield table


def _rows(
    file: File, groups: range | None, at_once: int, names: Sequence[str] | None = None
) -> Iterator[Cells]:
    with _opened(file) as table:
        count = table.metadata.num_row_groups
        for group in range(count) if groups is None else groups:
            left = table.metadata.row_group(group).num_rows
            with _naming_damage(f"row group {group + 1} of {count} in {file} is damaged"):
                for batch in table.iter_batches(at_once, [group], names, use_threads=False):
                    left -= len(batch)
                    yield from batch.to_pylist()
                if left:
                    raise ValueError(f"{left:,} of its rows are missing")


@contextmanager
def _naming_damage(what: str) -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise Refused(f"{what}: {' '.join(str(error).split())}") from None


def _holds_bytes(kind: Any) -> bool:
    if str(kind).startswith("struct"):
        return any(each.name == "bytes" for each in kind)
    return str(kind) in ("binary", "large_binary", "binary_view")


def _image_column(file: File, binary: Sequence[str], first: Cells) -> str | None:
    """Returns None if the bytes are something else, such as hashes, beside a column of paths."""
    found = [name for name in binary if name.lower() in ("image", "img", *EXTENSIONS)]
    if not found:
        head = list(islice(_rows(file, None, _IMAGES_AT_ONCE, binary), _IMAGES_AT_ONCE))
        found = [name for name in binary if any(_is_image(cells[name]) for cells in head)]
        with suppress(BadTable):
            if not found and path_column(first | (head[0] if head else {})):
                return None
    if len(found or binary) > 1:
        raise BadTable(f"the image could be in any of {some(binary)}; name one with data.image")
    return (found or binary)[0]


def _is_image(cell: Any) -> bool:
    from runner_tasks.imaging.pillow import size_of  # most files name their column plainly

    if isinstance(cell, bytes):
        return bool(extension_by_content(cell) or size_of(cell))
    return isinstance(cell, dict)


def _has_paths_only(file: File, metadata: Any, name: str) -> bool:
    """Returns whether a column of bytes, or of `{bytes, path}`, only names the images' files."""
    chunks = metadata.row_group(0).to_dict()["columns"] if metadata.num_row_groups else []
    own = [chunk for chunk in chunks if chunk["path_in_schema"] in (name, f"{name}.bytes")]
    # A first cell would cost a whole page of images.
    if not own or own[0]["total_uncompressed_size"] > max(1 << 16, 256 * own[0]["num_values"]):
        return False
    cell = next(_rows(file, None, 1, [name]), {}).get(name)
    if isinstance(cell, bytes):
        return (path := os.fsdecode(cell)).isprintable() and extension(path) in EXTENSIONS
    return bool(cell and cell["bytes"] is None and cell.get("path"))


def _field_name(name: str | None, data: bytes) -> str:
    """Returns a plain extension for the image itself, and `mask.png` for the column `mask`."""
    ending = extension_by_content(data)
    if name is None:
        return ending or "jpg"  # it is decoded by its content
    return f"{name.replace('/', '_').lstrip('.')}.{ending or 'bin'}"
