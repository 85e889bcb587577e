"""Decoded pixels, and where the picture lies in them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.uint8]
"""Height × width × channels."""

Channels = Literal["RGBX", "BGRX", "GRAY"]
"""Colour has a fourth, unused byte: resamplers are faster on pixels of a machine word."""


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class Pixels:
    array: Array
    box: Box
    """A scaled decode rounds its size up, so the picture can end part of the way into a pixel."""

    @classmethod
    def whole(cls, array: Array) -> "Pixels":
        return cls(array, Box(0, 0, array.shape[1], array.shape[0]))

    def upright(self, orientation: int) -> "Pixels":
        """Undoes an EXIF orientation."""
        if orientation not in range(2, 9):
            return self
        words = self.array.view(f"u{self.array.shape[2]}")[..., 0]
        left, top, width, height = self.box
        if orientation >= 5:
            words, left, top, width, height = words.T, top, left, height, width
        if orientation in (2, 3, 6, 7):
            words, left = words[:, ::-1], words.shape[1] - left - width
        if orientation in (3, 4, 7, 8):
            words, top = words[::-1], words.shape[0] - top - height
        array = np.ascontiguousarray(words)[..., None].view(np.uint8)
        return Pixels(array, Box(left, top, width, height))
