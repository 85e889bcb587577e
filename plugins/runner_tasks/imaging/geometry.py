"""Where an image's pixels went, so that whatever is drawn on them can follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from runner_tasks.imaging.formats import Size, Window

Point = tuple[float, float]
Corners = tuple[float, float, float, float]
"""Left, top, right and bottom. The first pixel spans 0 to 1."""


@dataclass(frozen=True)
class Geometry:
    """An image is turned upright, a `part` of it is `scaled`, and a `window` of that is kept.

    The window is mirrored if `flip`, and lies in the centre of the `canvas`.
    """

    size: Size
    """The original's, upright."""
    orientation: int
    part: Window
    scaled: Size
    window: Window
    canvas: Size
    flip: bool = False

    @property
    def stored(self) -> Size:
        """The original's size before it is turned."""
        return (self.size[1], self.size[0]) if self.orientation in range(5, 9) else self.size

    @property
    def corner(self) -> tuple[int, int]:
        """Where the window starts on the canvas."""
        return (self.canvas[0] - self.window[2]) // 2, (self.canvas[1] - self.window[3]) // 2

    @property
    def bounds(self) -> Corners:
        """The picture on the canvas, without its padding."""
        left, top = self.corner
        return left, top, left + self.window[2], top + self.window[3]

    @property
    def scale(self) -> Point:
        return self.scaled[0] / self.part[2], self.scaled[1] / self.part[3]

    def from_upright(self) -> Self:
        """Returns the geometry of what was drawn on the upright image."""
        return replace(self, orientation=1)

    def for_size(self, size: object) -> Self:
        """Returns the geometry of what was drawn on an image of `size`.

        That is the stored image, unless only the upright one has that size.
        """
        return self.from_upright() if size == self.size != self.stored else self

    def move(self, xs: Sequence[float], ys: Sequence[float]) -> list[Point]:
        """Returns where points of the stored original lie on the canvas, or beyond it."""
        if self.orientation in range(5, 9):
            xs, ys = ys, xs
        (x_step, x_start), (y_step, y_start) = self._line(0), self._line(1)
        return [(x * x_step + x_start, y * y_step + y_start) for x, y in zip(xs, ys, strict=True)]

    def is_reversed(self, axis: int) -> bool:
        """Returns whether turning the image upright reverses this axis: 0 for x, or 1 for y."""
        return self.orientation in ((2, 3, 6, 7), (3, 4, 7, 8))[axis]

    def _line(self, axis: int) -> tuple[float, float]:
        step = self.scale[axis]
        start = -self.part[axis] * step - self.window[axis]
        if self.is_reversed(axis):
            step, start = -step, start + self.size[axis] * step
        if self.flip and axis == 0:
            step, start = -step, self.window[2] - start
        return step, start + self.corner[axis]
