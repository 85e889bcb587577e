"""A perceptual hash, which stays much the same when a picture is saved again or resized."""

import numpy as np

from runner_tasks.imaging.pixels import Array, Pixels
from runner_tasks.imaging.resample import resample

_SIDE, _FREQUENCIES = 32, 16
_COSINES = np.cos(np.pi / _SIDE * np.outer(np.arange(_FREQUENCIES), np.arange(_SIDE) + 0.5))
_GREY = np.array([0.299, 0.587, 0.114, 0])
# Far under what rounding to whole levels leaves in any real picture.
_NOISE = 1.0


def perceptual_hash(pixels: Array) -> bytes:
    """Returns the signs of an RGBX picture's 16×16 lowest frequencies.

    A picture with next to no detail gives zeros, as its signs would be like any other's.
    """
    small = resample(Pixels.whole(pixels), (_SIDE, _SIDE), (0, 0, _SIDE, _SIDE))
    waves = (_COSINES @ (small @ _GREY) @ _COSINES.T).ravel()
    has_detail = np.count_nonzero(np.abs(waves) > _NOISE) > waves.size // 2
    return np.packbits((waves > 0) & has_detail).tobytes()
