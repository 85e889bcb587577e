"""Reads the Parquet of `flwrlabs/femnist`: a row for each character, with its image encoded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from runner import spread, tick

from .store import CLASSES, PIXELS, SIDE, DataError

_COLUMNS = ("image", "writer_id", "character")
_ROWS_AT_ONCE = 1024


class FemnistTable:
    """Holds every row's writer and label, and streams the images. Faults raise `DataError`."""

    def __init__(self, stream: IO[bytes]) -> None:
        with _reporting_damage():
            self._file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            names = self._file.schema_arrow.names
            if missing := [name for name in _COLUMNS if name not in names]:
                raise DataError(f"it has no column {missing[0]}, only {', '.join(names)}")
            table = self._file.read(["writer_id", "character"], use_threads=False)
            for name in table.column_names:
                if table[name].null_count:
                    row = table[name].is_null().to_numpy().argmax()
                    raise DataError(f"row {row} has no {name}")
            writers = table["writer_id"].cast(pa.string()).combine_chunks().dictionary_encode()
        self.writers: list[str] = writers.dictionary.to_pylist()
        """In the order of their first rows."""
        self.writer_of_row: NDArray[Any] = writers.indices.to_numpy()
        self.labels = _labels(table["character"])

    def images(self) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        """Yields blocks of consecutive rows' pixels, each with the number of its first row."""
        for first, pixels in spread(_decode, self._encoded()):
            yield first, pixels
            tick((first + len(pixels)) / len(self.labels))

    def _encoded(self) -> Iterator[tuple[int, list[Any]]]:
        first = 0
        with _reporting_damage():
            for batch in self._file.iter_batches(_ROWS_AT_ONCE, columns=["image"]):
                column = batch["image"]
                if pa.types.is_struct(column.type) and "bytes" in column.type.names:
                    column = column.flatten()[column.type.get_field_index("bytes")]
                yield first, column.to_pylist()
                first += len(column)


def _labels(column: Any) -> NDArray[np.int64]:
    if not pa.types.is_integer(column.type):
        raise DataError(f"its column character holds {column.type}, not labels from 0 to 61")
    labels: NDArray[np.int64] = column.to_numpy().astype(np.int64)
    if len(wrong := np.flatnonzero((labels < 0) | (labels >= len(CLASSES)))):
        raise DataError(f"row {wrong[0]} has the character {labels[wrong[0]]}, not one of 0 to 61")
    return labels


def _decode(block: tuple[int, list[Any]]) -> tuple[int, NDArray[np.uint8]]:
    first, images = block
    pixels = np.empty((len(images), SIDE, SIDE), np.uint8)
    for row, data in enumerate(images):
        if not (data and isinstance(data, bytes)):
            raise DataError(f"row {first + row} has no encoded image in its column image")
        # For images this small, OpenCV is several times as fast as Pillow.
        grey = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE)
        if grey is None:
            raise DataError(f"the image in row {first + row} is damaged")
        if grey.shape != (SIDE, SIDE):
            height, width = grey.shape
            raise DataError(f"the image in row {first + row} is {width}×{height}, not 28×28")
        pixels[row] = grey
    return first, pixels.reshape(-1, PIXELS)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"it is cut short or damaged ({error}); get it again") from None
