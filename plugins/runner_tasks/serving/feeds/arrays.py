"""numpy's files as samples: each row of an `.npy`, or of every array in an `.npz`."""

import io
import re
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner import File, Input, Refused
from runner_tasks.serving.feeds.lazy import MAX_INPUT_BYTES, LazySequence
from runner_tasks.serving.feeds.lines import check_same_inputs

Arrays = dict[str, NDArray[Any]]

_CV_AUGMENT_BATCH = re.compile(r"(^|/)images-\d+\.npy$")
_MAGICS = (b"\x93NUMPY", b"PK")


def array_files(source: Input) -> list[File]:
    """Returns the files whose rows are the samples, or none if the input isn't made of arrays."""
    files = source.files()
    if batches := [file for file in files if _CV_AUGMENT_BATCH.search(file.name)]:
        return batches
    arrays = [file for file in files if file.name.lower().endswith((".npy", ".npz"))]
    return arrays if len(arrays) == len(files) else []


def read_arrays(files: Sequence[File], field: str) -> Sequence[dict[str, Any]]:
    """Returns the rows of all the files. An array without a name is called `field`."""
    held: dict[int, Arrays] = {}
    starts, room = [0], MAX_INPUT_BYTES
    first: Arrays = {}
    for number, file in enumerate(files):
        arrays = _load(file, field, room)
        check_same_inputs(arrays, starts[-1] + 1, first := first or arrays)
        starts.append(starts[-1] + _rows_in(arrays, file))
        if not all(isinstance(array, np.memmap) for array in arrays.values()):
            held[number] = arrays
            room -= sum(array.nbytes for array in arrays.values())
    if not starts[-1]:
        raise Refused(f"{files[0]} has no rows")

    @lru_cache(2)  # A mapped file stays open, and a run may have thousands.
    def arrays_of(number: int) -> Arrays:
        return held.get(number) or _load(files[number], field, 0)

    def sample(index: int) -> dict[str, Any]:
        number = bisect_right(starts, index) - 1
        return {k: _row(v, index - starts[number]) for k, v in arrays_of(number).items()}

    return LazySequence(starts[-1], sample)


def _row(array: NDArray[Any], index: int) -> Any:
    """Returns a copy of the row. Text becomes Python's, as it would be in JSON Lines."""
    return array[index].tolist() if array.dtype.kind in "SU" else np.array(array[index])


def _load(file: File, field: str, room: int) -> Arrays:
    """Maps a local `.npy`, and reads anything else if it fits in `room` bytes."""
    too_large = Refused(
        f"the arrays up to {file} are over {MAX_INPUT_BYTES >> 20} MiB; use a part of them, or "
        "local .npy files, which have no limit"
    )
    with file.open() as stream:
        start = stream.read(6 if file.path else room + 1)
    if not file.path and len(start) > room:
        raise too_large
    if not start.startswith(_MAGICS):
        raise Refused(f"{file} is neither an .npy nor an .npz file; write it with numpy.save")
    try:
        source = file.path or io.BytesIO(start)
        loaded = np.load(source, mmap_mode="r" if file.path else None, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {field: loaded}
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > room:
                raise too_large
            return {field: loaded["arr_0"]} if loaded.files == ["arr_0"] else dict(loaded)
    except (ValueError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        if "object" in str(error).lower():
            raise Refused(f"{file} holds Python objects, which are never unpickled") from None
        raise Refused(f"{file} is damaged: {error}") from None


def _rows_in(arrays: Arrays, file: File) -> int:
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biufSU":
            raise Refused(f"{file}: {name!r} is not an array of real numbers or text")
        if not array.ndim:
            raise Refused(f"{file}: {name!r} is a single value; each array needs a row a sample")
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
        raise Refused(f"the arrays of {file} differ in their number of rows: {lengths}")
    return min(map(len, arrays.values()), default=0)
