"""How large a picture becomes, and which square of it is kept."""

import hashlib
import struct
from typing import NamedTuple

from runner_tasks.imaging.formats import Size


class Crop(NamedTuple):
    """The square's top left corner in the resized picture, and whether it is then mirrored."""

    x: int
    y: int
    flip: bool


def scaled_size(original: Size, min_size: int) -> Size:
    width, height = (round(side * min_size / min(original)) for side in original)
    return width, height


def central_crop(scaled: Size, crop_size: int) -> Crop:
    return Crop((scaled[0] - crop_size) // 2, (scaled[1] - crop_size) // 2, flip=False)


def random_crop(scaled: Size, crop_size: int, seed: int, epoch: int, index: int) -> Crop:
    # A hash, since a library's generator may give other numbers in its next version.
    digest = hashlib.blake2b(b"%d %d %d" % (seed, epoch, index), digest_size=24).digest()
    x, y, coin = struct.unpack("<3Q", digest)
    return Crop(x % (scaled[0] - crop_size + 1), y % (scaled[1] - crop_size + 1), coin % 2 == 1)
