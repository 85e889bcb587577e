"""Decoded images at a reduced size, in a nameless file that a loader's workers share."""

import errno
import fcntl
import logging
import os
import shutil
import struct
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from runner import Refused
from runner_tasks.cv_augment.crops import scaled_size
from runner_tasks.datasets.refs import Ref, read
from runner_tasks.imaging.formats import BadImage, Size

# The file starts with each image's offset, or 0. Records follow: a header, and then the pixels.
_OFFSET = struct.Struct("<Q")
_HEADER = struct.Struct("<6I")
_USABLE_SHARE = 0.9


@dataclass(frozen=True)
class Cache:
    """Any number of processes may read and add at once."""

    descriptor: int
    min_size: int
    max_bytes: int

    def get(self, index: int) -> tuple[NDArray[np.uint8], Size, int] | None:
        """Returns an image's pixels, original size and orientation, if it has been added."""
        (offset,) = _OFFSET.unpack(os.pread(self.descriptor, _OFFSET.size, index * _OFFSET.size))
        if not offset:
            return None
        width, height, turn, *shape = _HEADER.unpack(
            os.pread(self.descriptor, _HEADER.size, offset)
        )
        # Read rather than mapped: mapped pages would count towards every worker's memory.
        pixels = np.empty(shape, np.uint8)
        os.preadv(self.descriptor, [pixels.data], offset + _HEADER.size)
        return pixels, (width, height), turn

    def add(self, index: int, pixels: NDArray[Any], original: Size, orientation: int) -> None:
        """Stores an image if there is room. One that isn't stored is decoded again next time."""
        size, turn = _HEADER.size + pixels.nbytes, orientation if orientation in range(9) else 1
        fcntl.lockf(self.descriptor, fcntl.LOCK_EX)
        try:
            offset = os.fstat(self.descriptor).st_size
            if offset + size > self.max_bytes:
                return
            os.ftruncate(self.descriptor, offset + size)
        finally:
            fcntl.lockf(self.descriptor, fcntl.LOCK_UN)
        record: list[Any] = [_HEADER.pack(*original, turn, *pixels.shape), pixels.data]
        try:
            if os.pwritev(self.descriptor, record, offset) == size:
                os.pwrite(self.descriptor, _OFFSET.pack(offset), index * _OFFSET.size)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise


def cached_size(original: Size, min_size: int) -> Size:
    """Returns the size at which an image is kept. None is enlarged."""
    return scaled_size(original, min(min_size, *original))


def check_room(examples: Iterable[Ref], images: int, min_size: int, channels: int) -> None:
    """Logs the size of a cache of `images` that are like `examples`, or raises Refused."""
    from runner_tasks.imaging.decode import open_image  # only a cache needs Pillow in the caller

    sizes = []
    for example in examples:
        with suppress(BadImage):
            sizes.append(cached_size(open_image(read(example)).size, min_size))
    needed = images * channels * fmean([width * height for width, height in sizes] or [0])
    # torchrun sets this, and each of its processes on this machine has a cache of its own.
    ranks, folder = int(os.environ.get("LOCAL_WORLD_SIZE", "1")), tempfile.gettempdir()
    each = f" for each of {ranks} ranks" if ranks > 1 else ""
    room = (
        f"the cache of {images:,} images takes about {_readable(needed)}{each} in {folder}, "
        f"which has {_readable(free := shutil.disk_usage(folder).free)} free"
    )
    if needed * ranks > _USABLE_SHARE * free:
        raise Refused(f"{room}; set TMPDIR to a larger disk, lower min_size or leave out cache")
    logging.getLogger(__package__).warning(room)


def create_cache(images: int, min_size: int) -> tuple[Cache, IO[bytes]]:
    """Returns an empty cache, and the file that holds it until it is closed."""
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    file.truncate(images * _OFFSET.size)
    free = shutil.disk_usage(tempfile.gettempdir()).free
    return Cache(file.fileno(), min_size, int(_USABLE_SHARE * free)), file


def _readable(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
