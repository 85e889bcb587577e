"""Which part of an image a sample shows, as a function of the seed, the epoch and the index.

The draws are hashes, since a library's generator may give other numbers in its next version.
"""

import hashlib
import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from runner_tasks.imaging.formats import Size

_TRIES = 10


class Crop(NamedTuple):
    """A square's top left corner in the resized picture, and whether it is then mirrored."""

    x: int
    y: int
    flip: bool


class ResizedCrop(NamedTuple):
    """A box in the upright original that is resized to a square, and whether that is mirrored."""

    x: int
    y: int
    width: int
    height: int
    flip: bool


def scaled_size(original: Size, min_size: int) -> Size:
    """Returns the size of the same shape whose short side is `min_size`."""
    width, height = (round(side * min_size / min(original)) for side in original)
    return width, height


def central_crop(scaled: Size, crop_size: int) -> Crop:
    return Crop((scaled[0] - crop_size) // 2, (scaled[1] - crop_size) // 2, flip=False)


def random_crop(scaled: Size, crop_size: int, seed: int, epoch: int, index: int) -> Crop:
    """Returns a square at a uniform offset, mirrored half the time."""
    digest = hashlib.blake2b(b"%d %d %d" % (seed, epoch, index), digest_size=24).digest()
    x, y, coin = struct.unpack("<3Q", digest)
    return Crop(x % (scaled[0] - crop_size + 1), y % (scaled[1] - crop_size + 1), coin % 2 == 1)


def random_resized_crop(
    size: Size, scale: Sequence[float], ratio: Sequence[float], seed: int, epoch: int, index: int
) -> ResizedCrop:
    """Returns a box of uniform area and log-uniform ratio, or if ten miss, the centre."""
    count = 3 + 2 * _TRIES
    digest = hashlib.shake_128(b"%d %d %d" % (seed, epoch, index)).digest(8 * count)
    x, y, coin, *draws = struct.unpack(f"<{count}Q", digest)
    for area_draw, ratio_draw in zip(draws[::2], draws[1::2], strict=True):
        area = size[0] * size[1] * (scale[0] + (scale[1] - scale[0]) * area_draw / 2**64)
        aspect = ratio[0] * (ratio[1] / ratio[0]) ** (ratio_draw / 2**64)
        width, height = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < width <= size[0] and 0 < height <= size[1]:
            left, top = x % (size[0] - width + 1), y % (size[1] - height + 1)
            break
    else:
        width = min(size[0], max(1, round(size[1] * ratio[1])))
        height = min(size[1], max(1, round(size[0] / ratio[0])))
        left, top = (size[0] - width) // 2, (size[1] - height) // 2
    return ResizedCrop(left, top, width, height, coin % 2 == 1)
